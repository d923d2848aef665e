"""The stand-in itself, and the verbs with which a test plays the people and the platform."""

import asyncio
import dataclasses
import re

from aiohttp import web

from tests.standins.feishu import content
from tests.standins.feishu.api import Api, refusal
from tests.standins.feishu.delivery import CONNECTION_LIMIT, LongConnections, post_event
from tests.standins.feishu.registration import Registration
from tests.standins.feishu.world import TENANT, Chat, Person, World

RECEIVED = "im.message.receive_v1"


class FeishuStandIn:
    """
    async with FeishuStandIn() as feishu:
        mia = feishu.person("Mia")
        group = feishu.group("Product", mia)
        ...  # start the product with feishu.url and feishu.environment
        await feishu.connected()
        asked = await feishu.say(group, mia, "@superagent fix the footer")
        [reply] = await feishu.replies(asked, count=1)

    Events go over the long connection, or to `webhook_url` once that is set.
    """

    def __init__(self):
        self.world = World()
        self.api = Api(self.world)
        self.connections = LongConnections(self.world)
        self.registration = Registration(self.world)
        self.webhook_url = None
        self.delivers_unaddressed = True  # False plays the reported fault of QR-created apps.
        self.unacknowledged = []
        self.duplicate_rate = 0.0

    async def __aenter__(self):
        app = web.Application(client_max_size=40 * 2**20)
        for part in (self.api, self.connections, self.registration):
            app.add_routes(part.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        self.connections.drop()
        await self._runner.cleanup()

    @property
    def environment(self):
        return {
            "FEISHU_APP_ID": self.world.app_id,
            "FEISHU_APP_SECRET": self.world.app_secret,
            "FEISHU_VERIFICATION_TOKEN": self.world.verification_token,
            "FEISHU_ENCRYPT_KEY": self.world.encrypt_key,
        }

    # The cast.

    def person(self, name, *, tenant=TENANT, is_bot=False):
        self.world.people.append(Person(self.world.new_id("ou"), name, tenant, is_bot))
        return self.world.people[-1]

    def group(self, name, *members, mode="group"):
        chat = Chat(self.world.new_id("oc"), name, mode, list(members))
        self.world.chats[chat.id] = chat
        return chat

    def direct(self, person):
        return self.group("", person, mode="p2p")

    # What people do. `under` answers a message; `in_topic` opens a topic there.

    async def say(self, chat, person, text, **place):
        body, mentioned = self._typed(text)
        return await self.send(chat, person, "text", body, mentions=mentioned, **place)

    async def edit(self, message, text, *, announced=True):
        """The event is known only from reports, and not every app is offered it."""
        message.content, message.mentions = self._typed(text)
        message.edited_ms = self.world.stamp()
        if announced and self._reaches_bot(message):
            await self.deliver("im.message.updated_v1", message.as_event())

    def _typed(self, text):
        """The content and mentions of a text, in which "@Name" is a real mention."""
        mentioned = []

        def to_key(match):
            mentioned.append(next(each for each in self.world.people if each.name == match[1]))
            return f"@_user_{len(mentioned)}"

        names = sorted((re.escape(each.name) for each in self.world.people), key=len, reverse=True)
        return {"text": re.sub(f"@({'|'.join(names)})", to_key, text)}, mentioned

    async def send(self, chat, person, kind, body, *, forwarded=(), **place):
        message = self.world.post(chat, person, kind, body, **place)
        message.forwarded = list(forwarded)
        if self._reaches_bot(message):
            await self.deliver(RECEIVED, message.as_event())
        return message

    async def send_image(self, chat, person, data, **place):
        body = {"image_key": self.world.store("img_v3", data)}
        return await self.send(chat, person, "image", body, **place)

    async def send_file(self, chat, person, name, data, **place):
        body = {"file_key": self.world.store("file_v3", data), "file_name": name}
        return await self.send(chat, person, "file", body, **place)

    async def forward(self, chat, person, messages, **place):
        body = "Merged and Forwarded Message"
        return await self.send(chat, person, "merge_forward", body, forwarded=messages, **place)

    async def recall(self, message):
        message.recalled = True
        event = {"message_id": message.id, "chat_id": message.chat.id}
        event |= {"recall_time": str(int(self.world.now() * 1000)), "recall_type": "message_owner"}
        await self.deliver("im.message.recalled_v1", event)

    async def click(self, card, person, label):
        """Press a button, and return the app's answer. A press is never sent again."""
        [behaviour] = card.buttons[label]["behaviors"]
        event = {
            "operator": {"open_id": person.id, "tenant_key": person.tenant},
            "token": self.world.new_id("c"),
            "action": {"tag": "button", "value": behaviour["value"]},
            "host": "im_message",
            "context": {"open_message_id": card.id, "open_chat_id": card.chat.id},
        }
        answer = await self._attempt(self.envelope("card.action.trigger", event))
        if answer and answer.get("card"):
            card.content = answer["card"]["data"]
        return answer

    def _reaches_bot(self, message):
        scopes = self.world.scopes
        if not message.chat.has_bot:
            return False
        if message.chat.mode == "p2p":
            return "im:message.p2p_msg:readonly" in scopes
        if self.delivers_unaddressed and "im:message.group_msg" in scopes:
            return True
        addressed = self.world.bot in message.mentions or self.world.bot.id in message.raw
        return addressed and "im:message.group_at_msg:readonly" in scopes

    # What the platform does.

    def envelope(self, event_type, event):
        header = {
            "event_id": self.world.new_id("event"),
            "event_type": event_type,
            "create_time": str(int(self.world.now() * 1000)),
            "token": self.world.verification_token if self.webhook_url else "",
            "app_id": self.world.app_id,
            "tenant_key": TENANT,
        }
        return {"schema": "2.0", "header": header, "event": event}

    async def deliver(self, event_type, event):
        envelope = self.envelope(event_type, event)
        acknowledged = await self._attempt(envelope) is not None
        if not acknowledged:
            self.unacknowledged.append(envelope)
        elif self.api.random.random() < self.duplicate_rate:
            await self._attempt(envelope)
        return acknowledged

    async def _attempt(self, envelope):
        if self.webhook_url:
            return await post_event(self.world, self.webhook_url, envelope)
        return await self.connections.send(envelope)

    async def redeliver(self, message, *, new_id=False):
        """Send a message's event again; with `new_id`, as the replay that has been reported."""
        again = dataclasses.replace(message, id=self.world.new_id("om")) if new_id else message
        return await self.deliver(RECEIVED, again.as_event())

    async def retry_unacknowledged(self):
        waiting, self.unacknowledged = self.unacknowledged, []
        for envelope in waiting:
            await self.deliver(envelope["header"]["event_type"], envelope["event"])

    async def verify_url(self):
        """Whether the webhook address passes the console's check."""
        probe = {"type": "url_verification", "token": self.world.verification_token}
        answer = await self._attempt(probe | {"challenge": 'a "challenge"'})
        return answer == {"challenge": 'a "challenge"'}

    def pass_time(self, seconds):
        """Move Feishu's clock: tokens expire, and the uuids of sent messages are forgotten."""
        self.world.skew_seconds += seconds

    # Faults. An operation is the name of a handler in `Api`, such as "reply" or "history".

    def refuse(self, code, *, operation="reply", times=1, message=None):
        self.api.scripted.setdefault(operation, []).extend([refusal(code, message)] * times)

    def lose_replies(self, times=1, *, operation="reply"):
        """Do the work, then cut the connection before answering."""
        self.api.lose[operation] = times

    def misbehave(self, seed, rate=0.2):
        """From now on lose some replies and send some events twice, repeatably."""
        self.api.random.seed(seed)
        self.api.loss_rate = self.duplicate_rate = rate

    def drop_connections(self):
        self.connections.drop()

    def fall_silent(self):
        """Keep the present connections open, but neither send on them nor answer their pings."""
        self.connections.silent.update(self.connections.sockets)

    def refuse_connections(self, times=1, code=CONNECTION_LIMIT):
        self.connections.refusals += [code] * times

    # What a test sees.

    def said(self, place=None):
        """The bot's messages that still stand: in a chat, in a message's conversation, or all."""
        own = [each for each in self.world.messages.values() if each.sender is self.world.bot]
        return [each for each in own if not each.recalled and _is_in(each, place)]

    def calls(self, operation):
        return [call for call in self.api.calls if call.operation == operation]

    @property
    def mentioned_everyone(self):
        return any(content.mentions_everyone(message.content) for message in self.said())

    async def replies(self, place, count=1, timeout=60):
        await self.until(lambda: len(self.said(place)) >= count, f"{count} replies", timeout)
        return self.said(place)

    async def connected(self, timeout=90):
        await self.until(lambda: self.connections.live, "a long connection", timeout)

    async def until(self, condition, what="a condition", timeout=60):
        try:
            async with asyncio.timeout(timeout):
                while not (result := condition()):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            refused = [call for call in self.api.calls if call.code]
            raise AssertionError(f"No {what}. Said: {self.said()}. Refused: {refused}") from None
        return result


def _is_in(message, place):
    if place is None or isinstance(place, Chat):
        return place in (None, message.chat)
    return _origin(message) is _origin(place)


def _origin(message):
    return _origin(message.root) if message.root else message
