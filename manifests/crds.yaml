apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainjobs.ml.example.com
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: ml.example.com
  names:
    kind: TrainJob
    listKind: TrainJobList
    plural: trainjobs
    singular: trainjob
    shortNames:
    - tj
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: false
    deprecated: true
    deprecationWarning: ml.example.com/v1alpha1 TrainJob is deprecated; use ml.example.com/v1beta1
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Workers
      type: integer
      jsonPath: .spec.workerCount
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              image:
                type: string
                pattern: ^.+/.+:.+$
                description: The trainer's image, with its registry and tag.
              psReplicas:
                type: integer
                minimum: 1
                description: The number of parameter servers.
              env:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                  required:
                  - name
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              workerCount:
                type: integer
                minimum: 1
                description: 'Deprecated: use workerReplicas.'
              workerReplicas:
                type: integer
                minimum: 1
                description: The number of workers.
            required:
            - image
          status:
            type: object
            properties:
              phase:
                type: string
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
              replicas:
                type: integer
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  description: One aspect of the object's current state.
                  properties:
                    type:
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      description: The aspect, in CamelCase, such as Ready.
                    status:
                      type: string
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      description: Whether the condition holds.
                    reason:
                      type: string
                      minLength: 1
                      maxLength: 1024
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      description: Why the status last changed, in CamelCase, for programs.
                    message:
                      type: string
                      maxLength: 32768
                      description: Why the status last changed, for people. May be empty.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      format: int64
                      minimum: 0
                      description: The metadata.generation that the condition describes.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
        required:
        - spec
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.workerReplicas
        statusReplicasPath: .status.replicas
    additionalPrinterColumns:
    - name: Workers
      type: integer
      jsonPath: .spec.workerReplicas
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              image:
                type: string
                pattern: ^.+/.+:.+$
                description: The trainer's image, with its registry and tag.
              psReplicas:
                type: integer
                minimum: 1
                description: The number of parameter servers.
              env:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                  required:
                  - name
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              workerReplicas:
                type: integer
                minimum: 1
                description: The number of workers.
              priority:
                type: integer
                minimum: 0
                maximum: 1000
              elastic:
                type: object
                properties:
                  minReplicas:
                    type: integer
                    minimum: 1
                  maxReplicas:
                    type: integer
                    minimum: 1
                required:
                - minReplicas
                - maxReplicas
                description: The range that workerReplicas may be scaled in.
            required:
            - image
            - workerReplicas
          status:
            type: object
            properties:
              phase:
                type: string
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
              replicas:
                type: integer
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  description: One aspect of the object's current state.
                  properties:
                    type:
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      description: The aspect, in CamelCase, such as Ready.
                    status:
                      type: string
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      description: Whether the condition holds.
                    reason:
                      type: string
                      minLength: 1
                      maxLength: 1024
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      description: Why the status last changed, in CamelCase, for programs.
                    message:
                      type: string
                      maxLength: 32768
                      description: Why the status last changed, for people. May be empty.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      format: int64
                      minimum: 0
                      description: The metadata.generation that the condition describes.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              epoch:
                type: integer
        required:
        - spec
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions:
      - v1
      clientConfig:
        service:
          namespace: crdhook-system
          name: crdhook
          path: /convert
          port: 443
