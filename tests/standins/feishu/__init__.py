"""A Feishu on loopback. See `FeishuStandIn` for how to script it."""

from tests.standins.feishu.standin import FeishuStandIn
from tests.standins.feishu.world import ALL_SCOPES, PICTURE, Chat, Message, Person

__all__ = ["ALL_SCOPES", "PICTURE", "Chat", "FeishuStandIn", "Message", "Person"]
