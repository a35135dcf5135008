// Draws the player's clip. It animates only while something plays.

import { player } from "./player.js";

const BAR = 3;
const STEP = 5;

export function showWaveform(canvas) {
  let frame = 0;
  const redraw = () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      draw(canvas);
      if (player.playing) redraw();
    });
  };
  player.addEventListener("change", redraw);
  new ResizeObserver(redraw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}

function draw(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineWidth = BAR;
  pen.lineCap = "round";
  const style = getComputedStyle(canvas);
  const [played, unplayed] = ["--accent", "--unplayed"].map((name) => style.getPropertyValue(name));
  const peaks = player.clip?.peaks ?? [];
  const bars = Math.floor(width / STEP);
  const heard = !peaks.length ? 0 : player.playing ? player.position / player.clip.seconds : 1;
  const loudest = peaks.reduce((most, peak) => Math.max(most, peak), 0.1);
  for (let bar = 0; bar < bars; bar++) {
    const from = Math.floor((bar * peaks.length) / bars);
    const to = Math.ceil(((bar + 1) * peaks.length) / bars);
    const reach = 0.01 + (Math.max(0, ...peaks.slice(from, to)) / loudest) * (height / 2 - BAR);
    pen.strokeStyle = bar < heard * bars ? played : unplayed;
    pen.beginPath();
    pen.moveTo(bar * STEP + BAR, height / 2 - reach);
    pen.lineTo(bar * STEP + BAR, height / 2 + reach);
    pen.stroke();
  }
}
