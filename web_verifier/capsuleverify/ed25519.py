"""One meaning of "a valid Ed25519 signature" for every back end.

OpenSSL and browsers accept keys of small order, under which anyone can sign anything, and some
accept S >= L. They agree on every signature that passes these tests first:

1. S < L.
2. Both A and R have y < p, and neither y belongs to a point of small order.
3. A is on the curve and [L]A is the identity.

Everything here is public data, so nothing needs to run in constant time.
"""

from functools import lru_cache

P = 2**255 - 19
L = 2**252 + 27742317777372353535851937790883648493
_D = -121665 * pow(121666, -1, P) % P
_Y = 2**255 - 1  # The bits of an encoded point, but for the sign of x.
_ORDER_8_Y = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
_SMALL_ORDER_Y = frozenset({1, P - 1, 0, _ORDER_8_Y, P - _ORDER_8_Y})

_Point = tuple[int, int, int, int]  # extended coordinates X, Y, Z, T of RFC 8032, §5.1.4


def admissible(key: bytes, signature: bytes) -> bool:
    """Whether a back end may be asked about this key and signature."""
    if len(key) != 32 or len(signature) != 64:
        return False
    both = int.from_bytes(signature, "little")  # R, then S
    return both >> 256 < L and _sound(both & _Y) and _has_prime_order(key)


def _sound(y: int) -> bool:
    return y < P and y not in _SMALL_ORDER_Y


@lru_cache(maxsize=4096)
def _has_prime_order(key: bytes) -> bool:
    y = int.from_bytes(key, "little") & _Y
    if not _sound(y):
        return False
    # Either square root will do: a point and its negation have the same order.
    square = (y * y - 1) * pow(_D * y * y + 1, -1, P) % P
    x = pow(square, (P + 3) // 8, P)
    if x * x % P != square:
        x = x * pow(2, (P - 1) // 4, P) % P
    if x * x % P != square:
        return False

    point, total = (x, y, 1, x * y % P), (0, 1, 1, 0)
    for bit in f"{L:b}":
        total = _add(total, total)
        if bit == "1":
            total = _add(total, point)
    return total[0] == 0 and total[1] == total[2]


def _add(p: _Point, q: _Point) -> _Point:
    a, b = (p[1] - p[0]) * (q[1] - q[0]) % P, (p[1] + p[0]) * (q[1] + q[0]) % P
    c, d = 2 * _D * p[3] * q[3] % P, 2 * p[2] * q[2] % P
    e, f, g, h = b - a, d - c, d + c, b + a
    return e * f % P, g * h % P, f * g % P, e * h % P
