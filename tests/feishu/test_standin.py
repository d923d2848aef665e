import asyncio
import json
import sys
from pathlib import Path

from tests.standins.feishu import PICTURE, FeishuStandIn


async def test_the_real_sdk_understands_the_stand_ins_rest_api():
    async with FeishuStandIn() as feishu:
        mia = feishu.person("Mia")
        group = feishu.group("Product", mia)
        asked = await feishu.say(group, mia, "hello")
        client = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", Path(__file__).with_name("sdk_client.py"), feishu.url),
            *(feishu.world.app_id, feishu.world.app_secret, group.id, asked.id, PICTURE.hex()),
            stdout=asyncio.subprocess.PIPE,
        )
        printed, _ = await client.communicate()
    assert json.loads(printed) == {
        "sent_once": True,
        "too_long": 230025,
        "senders": ["user", "app"],
        "members": ["Mia"],
        "uploaded": True,
    }
