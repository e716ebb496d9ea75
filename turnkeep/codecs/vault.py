"""A root key that never leaves Vault's transit engine."""

import base64
import re
import ssl
from collections.abc import Mapping
from pathlib import Path

import httpx2

from turnkeep.core.refusals import Misconfigured, Unavailable

_PATH = re.compile(r"(?:(\w[\w.-]*(?:/\w[\w.-]*)*)/)?(\w[\w.-]*)", re.ASCII)
_CIPHERTEXT = b"vault:"
_TIMEOUT_SECONDS = 5
_PASSING = (412, 429)


class VaultRootKey:
    """`path` is a transit key, as NAME or MOUNT/NAME. `env` holds Vault's own VAULT_* variables."""

    def __init__(self, path: str, env: Mapping[str, str]) -> None:
        if not (found := _PATH.fullmatch(path)):
            raise Misconfigured("A root key in Vault is written vault:NAME, or vault:MOUNT/NAME.")
        self._mount, self._name, self._env = found[1] or "transit", found[2], env
        address = env.get("VAULT_ADDR", "")
        if not address.lower().startswith(("https://", "http://")):
            raise Misconfigured("The root key is in Vault. Set VAULT_ADDR to its address, as https://HOST:PORT.")
        try:
            self._http = httpx2.Client(
                base_url=address,
                headers={"X-Vault-Namespace": env["VAULT_NAMESPACE"]} if "VAULT_NAMESPACE" in env else {},
                verify=ssl.create_default_context(cafile=env["VAULT_CACERT"]) if "VAULT_CACERT" in env else True,
                timeout=_TIMEOUT_SECONDS,
                limits=httpx2.Limits(max_keepalive_connections=0),  # calls are rare, and so nothing is left to close
            )
        except (OSError, ValueError, httpx2.InvalidURL) as error:
            raise Misconfigured(f"VAULT_ADDR, VAULT_NAMESPACE or VAULT_CACERT cannot be used: {error}") from None

    def wrap(self, material: bytes, context: str) -> bytes:
        return self._call("encrypt", context, plaintext=base64.b64encode(material).decode())["ciphertext"].encode()

    def unwrap(self, wrapped: bytes, context: str) -> bytes:
        if not wrapped.startswith(_CIPHERTEXT):
            raise Misconfigured(
                "This database was sealed with a root key that is not in Vault. "
                "List that key too in TURNKEEP_ROOT_KEY, until `turnkeep keys rotate-root` has run."
            )
        return base64.b64decode(self._call("decrypt", context, ciphertext=wrapped.decode())["plaintext"])

    def _token(self) -> str:
        """A file is read at each call, since Vault Agent replaces the token in it."""
        token = self._env.get("VAULT_TOKEN", "")
        if path := self._env.get("VAULT_TOKEN_FILE"):
            try:
                token = Path(path).expanduser().read_text(encoding="utf-8-sig", errors="replace").strip()
            except OSError as error:
                raise Misconfigured(f"VAULT_TOKEN_FILE names {path}, which cannot be read: {error.strerror}.") from None
        if not re.fullmatch("[!-~]+", token):
            raise Misconfigured("The root key is in Vault. Set VAULT_TOKEN or VAULT_TOKEN_FILE to a token for it.")
        return token

    def _call(self, action: str, context: str, **body: str) -> dict[str, str]:
        try:
            response = self._http.post(
                f"/v1/{self._mount}/{action}/{self._name}",
                headers={"X-Vault-Token": self._token()},
                json={"associated_data": base64.b64encode(context.encode()).decode(), **body},
            )
            if response.is_server_error or response.status_code in _PASSING:
                raise Unavailable(f"Vault answered {response.status_code}. Check that it is unsealed and healthy.")
            answer = response.json()
        except httpx2.RequestError as error:
            raise Unavailable(f"Vault is out of reach: {error}. Check VAULT_ADDR and that it runs.") from None
        except ValueError:
            raise Misconfigured("What answers at VAULT_ADDR is not Vault's active node. Check the address.") from None
        if not response.is_success:
            why = " ".join(" ".join(answer.get("errors", ())).split())
            raise Misconfigured(
                f"Vault would not {action} with the root key {self._mount}/{self._name} ({why}). "
                "Check the token's policy, and that this database was sealed with that key."
            )
        data: dict[str, str] = answer["data"]
        return data
