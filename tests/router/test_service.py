from tests.router.rig import routing


async def test_promise_02_a_follow_up_needs_no_mention_and_no_model_call(tmp_path):
    async with routing(tmp_path) as rig:
        accepted = await rig.route("@agent Fix the total\nIt is off by one.", "t")
        follow_up = await rig.route("And the tax too", "t", addressed="nobody")
        assert await rig.system.texts.get(accepted.opening.title) == "Fix the total"
        assert [(each.ticket, each.role) for each in follow_up.deliveries] == [("T-1", "follow_up")]
        assert len(rig.calls) == 1
