import hmac


def is_signed(body: bytes, signature: str, secret: bytes) -> bool:
    """Check an `X-Hub-Signature-256` header. Without a secret nothing counts as signed."""
    expected = b"sha256=" + hmac.digest(secret, body, "sha256").hex().encode()
    return bool(secret) and hmac.compare_digest(expected, signature.encode())
