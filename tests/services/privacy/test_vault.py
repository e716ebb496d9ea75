"""The root key in a real Vault."""

import subprocess
from dataclasses import replace

import httpx2
import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.servers import program
from tests.services.privacy.looking import messages, rows
from tests.system import answer, environment, running, said
from turnkeep import Chats, Misconfigured, Settings, Unavailable
from turnkeep.local.processes import LOOPBACK, child_process, free_port

POLICY = """
path "transit/encrypt/turnkeep" { capabilities = ["update"] }
path "transit/decrypt/turnkeep" { capabilities = ["update"] }
"""


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    """A client with the root token. The transit keys are `turnkeep` and `other`."""
    command = [program("vault"), "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root"]
    address = f"{LOOPBACK}:{free_port()}"  # after any download, during which the port could be taken
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        child_process(
            [*command, f"-dev-listen-address={address}"], env={"HOME": str(tmp_path_factory.mktemp("vault"))}, **quiet
        ),
        httpx2.Client(base_url=f"http://{address}", headers={"X-Vault-Token": "root"}, timeout=60) as client,
    ):
        for attempt in Retrying(wait=wait_fixed(0.05), stop=stop_after_delay(60), reraise=True):
            with attempt:
                client.post("/v1/sys/mounts/transit", json={"type": "transit"}).raise_for_status()
        for name in ("turnkeep", "other"):
            client.post(f"/v1/transit/keys/{name}").raise_for_status()
        client.put("/v1/sys/policies/acl/turnkeep", json={"policy": POLICY}).raise_for_status()
        yield client


@pytest.fixture
def vault_env(vault):
    token = vault.post("/v1/auth/token/create", json={"policies": ["turnkeep"]}).json()["auth"]["client_token"]
    return {"VAULT_ADDR": str(vault.base_url), "VAULT_TOKEN": token}


async def connects(settings):
    async with Chats.connect(settings) as chats:
        return await chats.tenants()


@pytest.mark.slow
async def test_a_local_root_key_moves_to_vault_and_is_rotated_there(settings_on, vault, vault_env, monkeypatch):
    local = settings_on("sqlite")
    async with running(local) as system:
        name = (await system.tenant()).name
        chat_id = (await said(system.chats.tenant(name).as_person("kim"), data_subject="customer-7")).id
    for variable, value in (environment(local) | vault_env | {"TURNKEEP_ROOT_KEY": "vault:turnkeep"}).items():
        monkeypatch.setenv(variable, value)
    in_vault = Settings.from_env()
    with pytest.raises(Misconfigured, match="not in Vault"):
        await connects(in_vault)

    async with Chats.connect(replace(in_vault, root_key=f"vault:transit/turnkeep, {local.root_key}")) as chats:
        await chats.rotate_root_key()
    with pytest.raises(Misconfigured):
        await connects(local)
    async with running(in_vault) as system:
        chat = system.chats.tenant(name).as_person("kim").chat(chat_id)
        await answer(chat.send("In Vault"))
        vault.post("/v1/transit/keys/turnkeep/rotate").raise_for_status()
        await system.chats.rotate_root_key()
        vault.post("/v1/transit/keys/turnkeep/config", json={"min_decryption_version": 2}).raise_for_status()
        assert await messages(chat) == ["Hello", "In Vault"]
        assert {key.wrapped[:9] for key in await rows(system, "keys", parent_id=None) if key.wrapped} == {b"vault:v2:"}


async def test_what_is_wrong_with_vault_is_a_clear_error_at_start(settings_on, vault_env, tmp_path):
    settings = settings_on("sqlite", root_key="vault:turnkeep", vault=vault_env)
    assert await connects(settings) == []
    (tmp_path / "token").write_text(vault_env["VAULT_TOKEN"] + "\r\n")
    from_file = {"VAULT_ADDR": vault_env["VAULT_ADDR"], "VAULT_TOKEN_FILE": str(tmp_path / "token")}
    assert await connects(replace(settings, vault=from_file)) == []

    for root_key, changed, error, words in (
        ("vault:other", {"VAULT_TOKEN": "root"}, Misconfigured, "sealed with that key"),
        ("vault:turnkeep", {"VAULT_TOKEN": "wrong"}, Misconfigured, "permission denied"),
        ("vault:turnkeep", {"VAULT_TOKEN": ""}, Misconfigured, "Set VAULT_TOKEN"),
        ("vault:turnkeep", {"VAULT_ADDR": ""}, Misconfigured, "Set VAULT_ADDR"),
        ("vault:", {}, Misconfigured, "vault:NAME"),
    ):
        with pytest.raises(error, match=words):
            await connects(replace(settings, root_key=root_key, vault=vault_env | changed))


def test_a_key_opens_only_in_its_own_place_and_a_sealed_vault_is_unavailable(settings_on, vault, vault_env):
    root = settings_on("sqlite", root_key="vault:turnkeep", vault=vault_env).root()
    wrapped = root.wrap(b"material", "key/1")
    assert root.unwrap(wrapped, "key/1") == b"material"
    with pytest.raises(Misconfigured):
        root.unwrap(wrapped, "key/2")
    vault.put("/v1/sys/seal").raise_for_status()
    with pytest.raises(Unavailable, match="unsealed"):
        root.unwrap(wrapped, "key/1")
