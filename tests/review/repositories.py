"""Real git repositories, with every awkward kind of change."""

import os
import random
import shutil
import subprocess
from dataclasses import dataclass

# Neither the developer's settings nor the repository that a hook is running in.
ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Ada",
    "GIT_AUTHOR_EMAIL": "ada@example.com",
    "GIT_COMMITTER_NAME": "Ada",
    "GIT_COMMITTER_EMAIL": "ada@example.com",
}
FOLDERS = ["", "", "a/", "b/", "a/b/", "src/", "my dir/", "x b/"]
NAMES = [
    "m{}.py",
    "two words {}.txt",
    "q\"uo'te{}",
    "tab\t{}.c",
    "größe{}.py",
    "文件{}",
    "back\\slash{}",
    "{} and x",
]
TRAPS = [
    *(b"diff --git a/x b/x", b"-- a/x", b"++ b/x", b"--- a/x", b"+++ b/x", b"@@ -1,2 +1,2 @@", b"- ", b"-- "),
    *(b"File x.lock:", b"commit abcdef1234", b"From abcdef1234 Mon Sep 17 00:00:00 2001", b"", b"", b" "),
    *(
        b"\\ No newline at end of file",
        b"left out as binary",
        b"Binary files a and b differ",
        b"Only in a: x",
    ),
    *(b"caf\xe9", "好".encode(), b"lone\rreturn", b"form\x0cfeed", "a\u2028b\x85c".encode(), b"\ttab  "),
]
FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"


@dataclass(frozen=True)
class Entry:
    mode: str
    data: bytes

    @property
    def is_binary(self):
        return b"\0" in self.data

    @property
    def lines(self):
        data = b"Subproject commit " + self.data if self.mode == SUBMODULE else self.data
        lines = data.decode(errors="backslashreplace").split("\n")
        return [line.removesuffix("\r") for line in (lines if lines[-1] else lines[:-1])]


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments, stdin=b"", statuses=(0,)):
        done = subprocess.run(["git", *arguments], cwd=self.path, input=stdin, capture_output=True)
        assert done.returncode in statuses, done.stderr
        return done.stdout

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, message="Change things"):
        self.write(files)
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)

    def import_tree(self, branch, tree, *parents):
        """Commits exactly these entries, without a working tree."""
        message = b"Change things\n\nFile y.lock:\nis only mentioned here\n"
        stream = [
            f"commit refs/heads/{branch}\ncommitter Ada <ada@example.com> 0 +0000\n".encode(),
            _data(message),
        ]
        stream += [
            f"{word} {parent}^0\n".encode() for word, parent in zip(("from", "merge"), parents, strict=False)
        ]
        stream.append(b"deleteall\n")
        for name, entry in tree.items():
            if entry.mode == SUBMODULE:
                stream.append(f"M {entry.mode} {entry.data.decode()} {name}\n".encode())
            else:
                stream += [f"M {entry.mode} inline {name}\n".encode(), _data(entry.data)]
        self.git("fast-import", "--quiet", stdin=b"".join(stream))


def _data(data):
    return b"data %d\n%s\n" % (len(data), data)


def write_tree(folder, tree):
    shutil.rmtree(folder, ignore_errors=True)
    for name, entry in tree.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(entry.data)


class Trees:
    """Makes a random tree, and random changes to one."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.count = 0

    def first(self):
        return dict(self._new() for _ in range(14))

    def changed(self, tree):
        result = dict(self._new() for _ in range(3))
        for name, entry in tree.items():
            action = self.rng.choice(
                ["keep", "edit", "edit", "edit", "trim", "delete", "move", "copy", "mode", "link"]
            )
            is_plain = entry.mode in (FILE, EXECUTABLE)
            if action in ("move", "copy") and entry.mode != SUBMODULE:
                result[self._name(entry)] = self.rng.choice([entry, self._edited(entry)])
            if action in ("edit", "trim"):
                result[name] = self._edited(entry, only_removes=action == "trim")
            elif action == "mode" and is_plain:
                result[name] = Entry(FILE if entry.mode == EXECUTABLE else EXECUTABLE, entry.data)
            elif action == "link" and is_plain and not entry.is_binary:
                result[name] = Entry(LINK, b"elsewhere")
            elif action not in ("delete", "move"):
                result[name] = entry
        return result

    def _new(self):
        kind = self.rng.choice(["text"] * 6 + ["empty", "binary", LINK, SUBMODULE])
        if kind == "text":
            ending = self.rng.choice([b"\n", b"\n", b"\r\n"])
            lines = [self._line() for _ in range(self.rng.randint(1, 40))]
            entry = Entry(FILE, ending.join(lines) + self.rng.choice([ending, ending, b""]))
        elif kind in (LINK, SUBMODULE):
            entry = self._edited(Entry(kind, b""))
        else:
            entry = Entry(FILE, b"\0" + self.rng.randbytes(90) if kind == "binary" else b"")
        return self._name(entry), entry

    def _name(self, entry):
        self.count += 1
        name = self.rng.choice(NAMES).format(self.count)
        return self.rng.choice(FOLDERS) + (f"{name}.bin" if entry.is_binary else name)

    def _line(self):
        return self.rng.choice(TRAPS) if self.rng.random() < 0.4 else b"x = %d" % self.rng.getrandbits(40)

    def _edited(self, entry, only_removes=False):
        if entry.mode in (LINK, SUBMODULE):
            return Entry(entry.mode, self.rng.randbytes(20).hex().encode())
        if entry.is_binary:
            return Entry(entry.mode, entry.data + b"more")
        lines = entry.data.split(b"\n")
        for _ in range(self.rng.randint(1, 3)):
            at = self.rng.randint(0, len(lines))
            added = [] if only_removes else [self._line() for _ in range(self.rng.randint(0, 3))]
            lines[at : at + self.rng.randint(only_removes, 2)] = added
        return Entry(entry.mode, b"\n".join(lines))
