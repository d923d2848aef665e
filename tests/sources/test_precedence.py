import pytest

from services.sources.forges.deliveries import Said
from services.sources.forges.reading import may_be_a_request
from services.sources.forges.shapes import Comment, Issue


@pytest.mark.parametrize(
    ("body", "presses"), [("@agent fix it", True), (" /stop T-3", True), ("See a/b.", False)]
)
def test_promise_6_a_command_waits_out_a_flood_no_more_than_a_mention_does(body, presses):
    said = Said(repo="acme/widgets", kind="comment", comment=Comment(id=1, body=body))
    assert may_be_a_request(said) == presses


def test_a_mention_in_a_title_does_not_wait_out_a_flood():
    issue = Issue(id=1, number=1, title="@agent fix the login page")
    assert may_be_a_request(Said(repo="acme/widgets", kind="issue", issue=issue))
