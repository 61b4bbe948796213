from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerpond_router.providers.thinking import ThinkingFilter


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("<think>hmm < 3</think>\n\nYes <b>.", "Yes <b>."),
        ("\n<think>never closed", ""),
        ("only the closing half</think> Yes.", "Yes."),
        ("a < b, and </thi", "a < b, and </thi"),
        ("split on the </think> tag, or `</think>`", "split on the </think> tag, or `</think>`"),
        ("<thinker> is no tag", "<thinker> is no tag"),
    ],
)
@given(cuts=st.sets(st.integers(0, 40)))
def test_thinking_is_removed_wherever_the_chunks_fall(reply, said, cuts):
    thinking, text = ThinkingFilter(), ""
    bounds = [0, *sorted(cuts), len(reply)]
    for start, end in pairwise(bounds):
        knew = thinking.saw_lone_close
        piece = thinking.feed(reply[start:end])
        text = piece if thinking.saw_lone_close and not knew else text + piece
    assert text + thinking.flush() == said
