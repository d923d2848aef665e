"""Opening an HTTP event: its signature, its encryption and its token. Pure."""

import base64
import hashlib
import hmac
import json
from collections.abc import Mapping

from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from services.sources.feishu.messages import Json

URL_CHECK = "url_verification"


def opened(headers: Mapping[str, str], body: bytes, *, key: str, token: str) -> Json | None:
    """The event, or None if it is not Feishu's. `headers` has lower-case names.

    Its age is not checked: retries come hours late, and a repeat is refused by its id.
    Every failure looks the same from outside, or the padding would reveal plain text.
    """
    try:
        envelope = _decrypted(json.loads(body)["encrypt"], key)
        if envelope.get("type") == URL_CHECK:  # Feishu does not sign this one.
            return envelope if _same(envelope["token"], token) else None
        signed = _same(headers["x-lark-signature"], _signature(headers, body, key))
        return envelope if signed and _same(envelope["header"]["token"], token) else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _decrypted(encrypted: str, key: str) -> Json:
    data = base64.b64decode(encrypted)
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(data[:16]))
    unpadder = padding.PKCS7(128).unpadder()
    plain = unpadder.update(cipher.decryptor().update(data[16:])) + unpadder.finalize()
    envelope: Json = json.loads(plain)
    return envelope


def _signature(headers: Mapping[str, str], body: bytes, key: str) -> str:
    prefix = headers["x-lark-request-timestamp"] + headers["x-lark-request-nonce"] + key
    return hashlib.sha256(prefix.encode() + body).hexdigest()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
