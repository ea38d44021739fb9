"""A CRD from models, as kubebuilder makes one from markers."""

from pydantic import Field

from crdhook import Model, Resource, Version
from crdhook.fields import Column, Conditions, Int32


class Spec(Model):
    replicas: Int32 = Field(ge=1, le=10, description="How many pods to run.")
    image: str = Field(description="The container image.")
    config_name: str = Field(default="default-config", description="The ConfigMap that holds the settings.")


class Status(Model):
    available_replicas: Int32 | None = None
    conditions: Conditions | None = None


class MyApp(Model):
    """An application that runs as identical pods."""

    spec: Spec
    status: Status | None = None


columns = [Column("Replicas", "spec.replicas"), Column("Age", "metadata.creationTimestamp")]
myapp = Resource("example.com", "MyApp", versions={"v1": Version(MyApp, columns=columns)}, storage="v1")
