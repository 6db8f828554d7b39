"""Which certificates the gate trusts."""

import ssl


def client_context(ca_file: str | None) -> ssl.SSLContext:
    """Trust what the operating system trusts, and the certificates in `ca_file`."""
    import truststore

    # OpenSSL alone knows neither the macOS keychain nor the roots that Windows fetches on demand.
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()  # so that SSL_CERT_FILE counts on every system
    if ca_file:
        context.load_verify_locations(ca_file)
    return context
