"""Deleting what is past the site's retention, and changing that retention."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

from ..errors import PasserbyError
from ..log import Log, Topic
from ..retry import report_fault
from ..site.stores import stores_in
from ..storage.clock import DAY, Expiry
from ..timestamps import iso
from .audit import Requester, record_audit

FAULT_REPORT_SECONDS = 60

_reported_at: dict[Path, float] = {}


def expire_site(log: Log) -> Expiry:
    """Expire the log, and every store beside it. Stages call this; commands that only read never do."""
    expiry = log.expire()
    expire_stores(log.folder, expiry)
    return expiry


def expire_stores(folder: Path, expiry: Expiry, raise_faults: bool = False) -> None:
    """One stage's damaged file stops neither the other stores' expiry nor, without `raise_faults`, the caller."""
    faults: list[Exception] = []
    for kind in stores_in(folder):
        try:
            with kind(folder) as store:
                store.expire(expiry)
        except (PasserbyError, OSError) as error:
            faults.append(error)
    if faults and raise_faults:
        raise faults[0]
    if faults and time.monotonic() - _reported_at.get(folder, -math.inf) > FAULT_REPORT_SECONDS:
        _reported_at[folder] = time.monotonic()
        report_fault("Expiry", faults[0])


@dataclass(frozen=True)
class RetentionPlan:
    """What a retention would delete, for an admin to see before it is applied."""

    days_before: float
    days: float
    clusters: int
    clusters_past: int
    expiry: Expiry
    believe_clock: bool  # the admin vouches for this machine's time

    @property
    def needs_consent(self) -> bool:
        is_clock_in_doubt = self.expiry.leapt_at is not None
        return self.days < self.days_before or (self.believe_clock and (self.clusters_past > 0 or is_clock_in_doubt))


def plan_retention(log: Log, days: float | None, believe_clock: bool) -> RetentionPlan:
    """For `days`, or else for the retention in force. This changes nothing."""
    log.sync_clock()
    before, expiry = log.retention_seconds() / DAY, log.expiry()
    days = days or before
    if days < before and expiry.leapt_at is not None and not believe_clock:
        raise PasserbyError(
            f"The clock has leapt to {iso(expiry.now)}, or no stage has run for a while. "
            "Correct it; or if it is right, add --expire."
        )
    ages = [expiry.now - expiry.corrected(published) for _, published in log.held(Topic.CLUSTERS).values()]
    return RetentionPlan(before, days, len(ages), sum(age > days * DAY for age in ages), expiry, believe_clock)


def apply_retention(log: Log, plan: RetentionPlan, requester: Requester) -> None:
    detail = f"from {plan.days_before:g} to {plan.days:g} days, {plan.clusters_past} clusters past it"
    record_audit(log, requester, "retention", (), detail=detail)
    log.set_retention(plan.days * DAY)
    if plan.believe_clock or plan.days < plan.days_before:
        expire_stores(log.folder, log.expire(plan.believe_clock), raise_faults=True)
