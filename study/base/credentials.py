"""Keeping the credentials in a tracking URI out of everything that is printed or stored."""

import re
from urllib.parse import quote, unquote

# Patterns and not urlsplit, because database URIs may have a bare / or # in the password.
LOGIN = re.compile(r"(?P<scheme>[\w+.-]+://)?(?P<user>[^:/?]*)(?::(?!//)(?P<password>.*))?@")
SECRET_OPTION = re.compile(
    r"(?<=[?&;])[\w.-]*(?:pass|pwd|secret|token|key|credential|signature|odbc_connect)[\w.-]*=(?P<value>[^&]*)&?",
    re.IGNORECASE,
)


def without_credentials(uri: str) -> str:
    """A database's user is kept, since it tells two databases apart. A server's is dropped, since it may be a token."""
    if SECRET_OPTION.search(uri):
        uri = SECRET_OPTION.sub("", uri).rstrip("?&;")
    login = LOGIN.match(uri)
    if login is None:
        return uri
    scheme, address = login["scheme"] or "", uri[login.end() :]
    if _is_server(uri):
        return scheme + address
    return f"{scheme}{login['user']}@{address}"


def hide_credentials(text: str, uri: str) -> str:
    """Blank the URI's secrets in a library's message, which may quote them decoded, encoded or in pieces."""
    secrets = [option["value"] for option in SECRET_OPTION.finditer(uri)]
    if login := LOGIN.match(SECRET_OPTION.sub("", uri)):
        if login["password"]:
            secrets.append(login["password"])
        elif _is_server(uri):
            secrets.append(login["user"])
    spellings = set()
    for secret in secrets:
        spellings |= {secret, unquote(secret), quote(unquote(secret), safe=""), *re.split("[@/?#]", secret)}
    for spelling in sorted(spellings - {""}, key=len, reverse=True):
        text = text.replace(spelling, "***")
    return text


def _is_server(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))
