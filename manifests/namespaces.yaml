# A field that an overlay's `namespace` has to change too, and that kustomize does not know of.
namespace:
- kind: FlowSchema
  path: spec/rules/subjects/serviceAccount/namespace
