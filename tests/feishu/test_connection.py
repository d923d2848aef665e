"""The long connection, through the real SDK. The third story has its other faults."""


async def test_a_connection_that_falls_silent_is_replaced_and_the_gap_is_read(feishu, team):
    async with team.running(transport="websocket", ping_seconds=0.5) as system:
        feishu.fall_silent()
        missed = await team.say(team.mia, "@superagent anyone?")
        await system.until(lambda: "stopped answering" in team.problem)
        await team.trigger(missed)
        await system.until(lambda: not team.problem)
    await feishu.until(lambda: not feishu.connections.sockets, "end of the listener")
