"""Run as a script: uses the stand-in's REST API through the real SDK and prints what it got."""

import io
import json
import sys

import lark_oapi
from lark_oapi.api.im import v1

url, app_id, app_secret, chat, asked, picture = sys.argv[1:]
im = lark_oapi.Client.builder().app_id(app_id).app_secret(app_secret).domain(url).build().im.v1


def reply(text):
    body = v1.ReplyMessageRequestBody.builder().msg_type("text").reply_in_thread(True)
    body = body.content(json.dumps({"text": text})).uuid(text[:10]).build()
    request = v1.ReplyMessageRequest.builder().message_id(asked).request_body(body)
    return im.message.reply(request.build())


first, again, too_long = reply("hello"), reply("hello"), reply("x" * 200_000)
history = v1.ListMessageRequest.builder().container_id_type("thread")
history = im.message.list(history.container_id(first.data.thread_id).build())
members = im.chat_members.get(v1.GetChatMembersRequest.builder().chat_id(chat).build())
image = v1.CreateImageRequestBody.builder().image_type("message")
file = io.BytesIO(bytes.fromhex(picture))
file.name = "after.png"
image = image.image(file).build()
image = im.image.create(v1.CreateImageRequest.builder().request_body(image).build())
seen = {
    "sent_once": first.data.message_id == again.data.message_id,
    "too_long": too_long.code,
    "senders": [item.sender.sender_type for item in history.data.items],
    "members": [item.name for item in members.data.items],
    "uploaded": image.data.image_key.startswith("img_"),
}
print(json.dumps(seen))
