"""A certificate that lasts for one call, with which the relay opens the page's wss:// connections."""

import base64
import hashlib
import os
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec


def throwaway_tls() -> tuple[ssl.SSLContext, str]:
    """A server's context, and the hash of its key: the one key that this call's Chromium takes on trust."""
    key, now, password = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), os.urandom(16).hex()
    name = x509.Name.from_rfc4514_string("CN=playgate")
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(2)
    ).sign(key, hashes.SHA256())
    locked = formats.BestAvailableEncryption(password.encode())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:  # the ssl module loads only from files
        (path := Path(folder) / "relay.pem").write_bytes(
            certificate.public_bytes(formats.Encoding.PEM)
            + key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, locked)
        )
        context.load_cert_chain(path, password=password)
    public = key.public_key().public_bytes(formats.Encoding.DER, formats.PublicFormat.SubjectPublicKeyInfo)
    return context, base64.b64encode(hashlib.sha256(public).digest()).decode()
