"""What may be fetched, and what may be said about it. Pure functions."""

import hashlib
import ipaddress
import re
from collections.abc import Iterable

_PARTS = re.compile(r"(https?://)(?:([^/?#]*)@)?([^?#]*)(\?[^#]*)?", re.IGNORECASE)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_UNICAST = ipaddress.ip_network("2000::/3")
# Older Pythons take part of the first for global. The second is Azure's own service to its VMs.
_INTERNAL = (ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32"))
_OPT_OUTS = ("noai", "noimageai", "noindex", "noimageindex", "none")  # The last implies noindex.
_HAS_A_VALUE = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")


def is_url(text: str) -> bool:
    return text.lstrip()[:8].lower().startswith(("http://", "https://"))


def is_public(address: str) -> bool:
    """For an address as the resolver gives it. Any other spelling, such as 0x7f.1, is not."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return False
    if isinstance(ip, ipaddress.IPv6Address):
        carried = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        if carried := carried or ip.ipv4_mapped or ip.sixtofour:
            return is_public(str(carried))
        return ip in _UNICAST and ip.is_global
    return ip.is_global and not (ip.is_multicast or any(ip in each for each in _INTERNAL))


def opt_out(headers: Iterable[str], agent: str) -> str | None:
    """The directive by which X-Robots-Tag forbids the image to everyone, or to this agent."""
    for header in headers:
        meant = agent
        for item in header.lower().split(","):
            name, colon, rest = (part.strip() for part in item.partition(":"))
            if colon and name not in _HAS_A_VALUE and " " not in name:
                meant, name = name, rest
            if meant in (agent, "*") and (found := [w for w in name.split() if w in _OPT_OUTS]):
                return found[0]
    return None


def key_of(url: str) -> str:
    """Tells URLs apart. The password is left out, since a weak one could be guessed from it."""
    scheme, user, place, query = _parts(url)
    known = f"{scheme}{user.partition(':')[0]}@{place}{query}"
    return hashlib.sha256(known.encode("utf-8", "surrogateescape")).hexdigest()[:32]


def shown(url: str) -> str:
    """Without its user and its query, since any parameter may be a secret, but still distinct."""
    scheme, user, place, query = _parts(url)
    if not user and re.match(r"[^/\[]*:(?!\d*(/|$))", place):  # A password with a bare / ? or #.
        return f"{scheme}***#{key_of(url)[:16]}"
    return f"{scheme}{place}" + (f"#{key_of(url)[:16]}" if user or query else "")


def _parts(url: str) -> tuple[str, ...]:
    found = _PARTS.match(url.strip())
    assert found
    return found.groups("")
