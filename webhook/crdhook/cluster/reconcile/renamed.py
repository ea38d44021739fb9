"""Recognise an install whose objects kustomize has renamed, while its flags and RBAC rules kept the old names."""

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.endpoints import service_state
from crdhook.install.names import Service

_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def why_misnamed(client: ApiClient, service: Service) -> str | None:
    """The manifests give the ServiceAccount the Service's name, so the account shows what that has become."""
    try:
        user = client.create(_WHO_AM_I, {})["status"]["userInfo"]["username"]
        account = user.removeprefix(f"system:serviceaccount:{service.namespace}:")
        is_renamed = account not in (user, service.name) and service.name in account
        if not is_renamed or service_state(client, service) != "absent":
            return None
    except ApiError:
        return None
    return (
        f"the Service {service} does not exist, and this pod runs as {account}: kustomize's namePrefix or nameSuffix "
        "has renamed the install's objects, but not its flags, RBAC rules or CRDs. Keep the install out of that "
        f"kustomization, name it with `crdhook manifests --name {account}`, and delete the renamed webhook "
        "configurations, which refuse every write"
    )
