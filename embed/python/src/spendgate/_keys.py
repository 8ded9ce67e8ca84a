"""Ed25519 public keys, written as `spendgate keygen` prints them: base64 of SPKI."""

from __future__ import annotations

import base64

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_SPKI = bytes.fromhex("302a300506032b6570032100")
_P = 2**255 - 19
_D = -121665 * pow(121666, -1, _P) % _P


def public_key(text: str) -> bytes:
    """A key's 32 bytes. The error does not quote the text, which may be a private key pasted by mistake."""
    try:
        der = base64.b64decode(text.strip(), validate=True)
    except ValueError:
        der = b""
    key = der.removeprefix(_SPKI)
    if len(der) != 44 or len(key) != 32 or not _is_strong(key):
        raise ValueError("not an Ed25519 public key; `spendgate keygen` prints one, starting MCowBQYDK2VwAyEA")
    return key


def _is_strong(key: bytes) -> bool:
    """Whether it is a point of the curve, and none of the eight for which anyone can sign. OpenSSL takes those."""
    y_squared = (int.from_bytes(key, "little") & ((1 << 255) - 1)) ** 2 % _P
    x_squared = (y_squared - 1) * pow(_D * y_squared + 1, -1, _P) % _P
    return pow(x_squared, (_P - 1) // 2, _P) == 1 and y_squared != 0 and (x_squared + y_squared) % _P != 0


def signed(key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True
