"""Microsoft's DNSMOS P.835: how listeners would rate speech, its background, and both together, from 1 to 5."""

from auricle.models.dnsmos.model import Dnsmos

__all__ = ["Dnsmos"]
