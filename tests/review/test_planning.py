"""A review does not work out the same thing twice."""

from unittest.mock import patch

from innerpond.prompting.reviewing import ReviewCalls
from innerpond.review import planning
from tests.review.panel import Reviewers, found, new_file
from tests.routing.world import in_simulated_time


@in_simulated_time
async def test_the_planner_splits_a_change_once_for_each_size():
    panel = Reviewers()
    with patch.object(planning, "split", wraps=planning.split) as split:
        await panel.review(new_file("a.py", ["total += price"] * 3000), cap="0.001")
    sizes = [call.args[1] for call in split.call_args_list]
    assert panel.transcript.review_plan.is_combined
    assert len(sizes) == len(set(sizes)) > 1


@in_simulated_time
async def test_a_call_that_need_not_wait_is_built_once():
    panel = Reviewers(security=[found("shop/cart.py:11")])
    with patch.object(ReviewCalls, "rating", autospec=True, side_effect=ReviewCalls.rating) as rating:
        await panel.review()
    assert rating.call_count == len(panel.prompts("maintainer_again")) == 1
