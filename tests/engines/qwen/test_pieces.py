from hypothesis import given, settings
from hypothesis import strategies as st

from wyoming_pockettts.engines.qwen.pieces import MAX_PIECE_BYTES, frame_cap, split_text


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


def test_the_cap_grows_with_the_time_that_text_takes():
    assert [frame_cap(text) for text in ("a" * 60, "a" * 61, "好" * 60)] == [256, 384, 512]
