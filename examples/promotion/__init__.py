"""A chain of three versions, shared by a namespaced kind and a cluster-scoped one."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import Field

from crdhook import Model, Problem, Resource, Version, added, rename, values

MAX_UNAPPROVED = 30


class Discount(Model):
    discount_percentage: int = Field(ge=1, le=100)


class SpecV1alpha1(Discount):
    code: str
    audience: Literal["all", "members"] | None = None
    approver: str | None = None


class SpecV1beta1(Discount):
    coupon_code: str
    audience: Literal["all", "members"] | None = None
    approver: str | None = None
    expires_at: datetime | None = None


class Approval(Model):
    by: str | None = None
    ticket: str | None = None


class SpecV1(Discount):
    coupon_code: str
    audience: Literal["Everyone", "Members"] | None = None
    approval: Approval | None = None
    expires_at: datetime | None = None


class V1alpha1(Model):
    spec: SpecV1alpha1


class V1beta1(Model):
    spec: SpecV1beta1


class V1(Model):
    spec: SpecV1


def large_discounts_are_approved(promotion: V1) -> Iterator[Problem]:
    spec = promotion.spec
    if spec.discount_percentage > MAX_UNAPPROVED and not (spec.approval and spec.approval.by):
        yield Problem("spec.approval.by", f"is required for a discount above {MAX_UNAPPROVED}%")


def declare(kind: str, scope: Literal["Namespaced", "Cluster"]) -> Resource:
    resource = Resource(
        "shop.example.com",
        kind,
        versions={"v1alpha1": Version(V1alpha1, deprecated=True), "v1beta1": V1beta1, "v1": V1},
        storage="v1",
        scope=scope,
    )
    resource.step("v1alpha1", "v1beta1", rename("spec.code", "spec.couponCode"), added("spec.expiresAt"))
    resource.step(
        "v1beta1",
        "v1",
        rename("spec.approver", "spec.approval.by"),
        added("spec.approval.ticket"),
        values("spec.audience", {"all": "Everyone", "members": "Members"}),
    )
    resource.check("v1", ratchet=["spec.discountPercentage", "spec.approval"])(large_discounts_are_approved)
    return resource


promotion = declare("Promotion", "Namespaced")
global_promotion = declare("GlobalPromotion", "Cluster")
