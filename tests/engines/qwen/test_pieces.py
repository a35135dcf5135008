import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wyoming_pockettts.engines.base import FRAME_SECONDS
from wyoming_pockettts.engines.qwen.engine import MAX_PIECE_BYTES, frame_cap, split_text


def test_long_text_is_cut_at_the_strongest_break():
    first, second = "word " * 30 + "end,", "more " * 40 + "words."
    assert split_text(f"{first} {second}") == [first, second]
    assert split_text("好" * 60 + "。" + "好" * 60) == ["好" * 60 + "。", "好" * 60]
    assert split_text("Short. And whole.") == ["Short. And whole."]


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from(["a" * 70, "é", "好" * 45, "😀", " ", ". ", "，", "\n"]), max_size=40)
)
def test_pieces_fit_and_lose_nothing(parts):
    text = "".join(parts)
    pieces = split_text(text)
    assert all(0 < len(piece.encode()) <= MAX_PIECE_BYTES for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


@pytest.mark.parametrize(("letter", "per_second"), [("a", 15), ("я", 13), ("好", 5)])
def test_the_cap_leaves_room_to_speak_any_piece_at_half_speed_and_not_much_more(letter, per_second):
    longest = split_text(letter * 1000)[0]
    caps = [frame_cap(longest[:length]) * FRAME_SECONDS for length in range(1, len(longest) + 1)]
    assert all(cap >= 2 * length / per_second for length, cap in enumerate(caps, 1))
    assert caps == sorted(caps)
    assert caps[0] < caps[-1] < 4 * len(longest) / per_second
