"""The long connection's protobuf frame, coded apart from the SDK so that each checks the other."""

from dataclasses import dataclass, field

CONTROL, DATA = 0, 1


@dataclass
class Frame:
    method: int
    headers: dict[str, str] = field(default_factory=dict)
    payload: bytes = b""
    service: int = 0
    sequence: int = 0

    def encode(self):
        numbers = enumerate((self.sequence, 0, self.service, self.method), start=1)
        head = b"".join(_varint(tag << 3) + _varint(value) for tag, value in numbers)
        headers = b"".join(
            _sized(5, _sized(1, key.encode()) + _sized(2, value.encode()))
            for key, value in self.headers.items()
        )
        return head + headers + _sized(8, self.payload)

    @classmethod
    def decode(cls, data):
        fields = list(_fields(data))
        single = dict(fields)
        pairs = (dict(_fields(value)) for tag, value in fields if tag == 5)
        headers = {pair[1].decode(): pair[2].decode() for pair in pairs}
        return cls(single[4], headers, single.get(8, b""), single[3], single[1])


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _sized(tag, data):
    return _varint(tag << 3 | 2) + _varint(len(data)) + data


def _read_varint(data, at):
    if data[at] < 128:
        return data[at], at + 1
    rest, end = _read_varint(data, at + 1)
    return data[at] & 127 | rest << 7, end


def _fields(data):
    at = 0
    while at < len(data):
        key, at = _read_varint(data, at)
        value, at = _read_varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        yield key >> 3, value
