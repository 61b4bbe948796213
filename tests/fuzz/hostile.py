"""Changes that are built to be slow to read. `python -m tests.fuzz.hostile` times them, up to 1 MB."""

import time

from innerpond.changes.parsing import read_change, without_exclusions

_HEADER = "diff --git a/x b/x\n--- a/x\n+++ b/x\n"
# Each is an opening, and a piece that is repeated.
HOSTILE = {
    "tiny hunks": (_HEADER, "@@ -1 +1 @@\n-a\n+b\n"),
    "cut hunks": (_HEADER, "@@ -1,999 +1,999 @@\n"),
    "plain headers": ("", "--- a\n+++ b\n@@ -1 +1 @@\n-a\n+b\n"),
    "headers alone": ("", "diff --git a/x b/x\n"),
    "files left out": ("", "diff --git a/.env b/.env\n@@ -0,0 +1 @@\n+a\n"),
    "attached files": ("", "File x:\na\n\n"),
    "attached after a mail": ("From abcdef1\n-- \n\n", "File x:\na\n\n"),
    "one huge name": ("diff --git ", "a "),
    "one huge quoted name": ('diff --git a/x b/x\nrename to "', "\\303"),
    "long names": ("", f"File {'secret.' * 140}:\na\n\n"),
    "long notices": ("", f"Binary files {'a and ' * 300}\n"),
    "folder notices": ("diff -ru a b\n" + _HEADER, f"File {'while file is a ' * 100}!\n"),
    "private keys": ("", "-----BEGIN PRIVATE KEY-----\n"),
    "commits": (_HEADER, "commit abcdef1\n"),
    "empty lines": (_HEADER, "\n"),
    "colours": ("", "\x1b[m"),
    "parents": (_HEADER, "@"),
}


def of_size(name, characters):
    opening, piece = HOSTILE[name]
    return opening + piece * (characters // len(piece))


def seconds_to_read(text):
    start = time.process_time()
    read_change(without_exclusions(text))
    return time.process_time() - start


if __name__ == "__main__":
    for name in HOSTILE:
        small, large = (seconds_to_read(of_size(name, size)) for size in (250_000, 1_000_000))
        print(f"{name:24} {small:.2f} s for 250 kB, {large:.2f} s for 1 MB")
