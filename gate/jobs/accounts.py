"""One call at a time to each account, across processes: calls that share one disturb one another."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

import filelock
import platformdirs

from gate.config.folders import user_folder
from gate.config.plan import Plan
from gate.live.shutdown import Interrupt
from gate.model.errors import InputError
from gate.model.wire import Unreachable

WAIT_S = 3600.0


def account_of(plan: Plan) -> str | None:
    """Return the account that a call uses. It is None for the reference agent: each call has its own."""
    if account := plan.scenario.agent.account:
        return account
    if url := plan.url or (plan.scenario.client and plan.scenario.client.page):
        parts = urlsplit(url)
        return f"{parts.hostname}:{parts.port or (443 if parts.scheme in ('wss', 'https') else 80)}"
    return None


@contextlib.contextmanager
def turn_on_account(plan: Plan, interrupt: Interrupt, say: Callable[[str], None]) -> Iterator[None]:
    """Wait for the account's lock and hold it. The system frees it when its holder dies, however it dies."""
    if (account := account_of(plan)) is None:
        yield
        return
    folder = Path(os.environ.get("PLAYGATE_LOCKS") or user_folder(platformdirs.user_state_path) / "locks")
    path = folder / hashlib.sha256(account.encode()).hexdigest()[:24]
    lock = filelock.FileLock(path.with_suffix(".lock"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _acquire(lock, path, plan.secrets.blank(account), interrupt, say)
    except OSError as error:
        raise InputError(f"cannot keep locks in {folder}: {error.strerror}. Set PLAYGATE_LOCKS") from None
    try:
        with contextlib.suppress(OSError):
            path.write_text(f"process {os.getpid()} ({plan.settings.scenario})", "utf-8", "replace")
        yield
    finally:
        lock.release()


def _acquire(
    lock: filelock.BaseFileLock, holder: Path, account: str, interrupt: Interrupt, say: Callable[[str], None]
) -> None:
    deadline, told = time.monotonic() + WAIT_S, None
    while not interrupt.reason:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=0.2)
            return
        whom = holder.read_text("utf-8", "replace")[:200] if holder.exists() else "another gate"
        if whom != told:
            say(f"waiting for {whom}, which is on a call to {account}")
            told = whom
        if time.monotonic() > deadline:
            raise Unreachable(f"{whom} has kept {account} busy for {WAIT_S / 60:.0f} minutes")
