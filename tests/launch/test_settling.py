import pytest

from agent.launch import settling


@pytest.mark.parametrize(("late_answers", "is_child"), [([False, False, True], True), ([], False)])
def test_a_fork_servers_child_that_learns_its_function_late_is_not_taken_for_the_server(
    monkeypatch, late_answers, is_child
):
    answers = iter(late_answers)
    monkeypatch.setattr(settling, "has_multiprocessing_parent", lambda: next(answers, False))
    assert settling.wait_until_settled(0, was_being_spawned=True) == is_child
