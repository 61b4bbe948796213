"""Tells which files are likely to hold credentials."""

import fnmatch
import re
from pathlib import PurePath

_PATTERNS = (
    *(".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".git-credentials"),
    *(".s3cfg", ".boto", ".vault-token", ".dockercfg", "kubeconfig", "*.kubeconfig"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("*.tfvars", "*.tfvars.json", "*.tfstate", "*.tfstate.*"),
    *(
        "credentials",
        ".credentials",
        ".secrets",
        "token.json",
        "client_secret*.json",
        "service?account*.json",
    ),
)
_NAMES = re.compile("|".join(map(fnmatch.translate, _PATTERNS)))
# Only as settings: `secrets.py` and `credentials.md` are source and prose.
_SECRET_SETTINGS = re.compile(r"(?:^|[._-])(?:secrets?|credentials)[._-]")
_SETTINGS_ENDINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".txt", ".csv")
_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".secrets"}
# With the start of the key itself, so that code which only mentions the header is not taken for one.
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\n)+([\w+/]{20}|[\w-]+: )")
# It ends with its file at the latest, since a long path or a commit's id also looks like a line of a key.
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY"
    r"(?:(?!-----END|\n(?:diff |--- |commit |From |File |Submodule |Only in |Binary files )).){0,16000}",
    re.DOTALL,
)
_KEY_LINE = re.compile(r"[A-Za-z0-9/][A-Za-z0-9+/]{39,}=*")


def is_named_as_credentials(path: PurePath) -> bool:
    lowered = PurePath(str(path).lower())
    if _FOLDERS.intersection(lowered.parts):
        return True
    if lowered.name.endswith(_SETTINGS_ENDINGS) and _SECRET_SETTINGS.search(lowered.name):
        return True
    return lowered.parts[-2:] == (".docker", "config.json") or _NAMES.match(lowered.name) is not None


def holds_private_key(data: bytes) -> bool:
    return _PRIVATE_KEY.search(data) is not None


def without_private_keys(text: str) -> str:
    """Blanks out the body of each private key. Every line keeps its place."""
    return _KEY_BLOCK.sub(lambda block: _KEY_LINE.sub("(left out)", block[0]), text)
