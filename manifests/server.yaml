apiVersion: v1
kind: Namespace
metadata:
  name: crdhook-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: crdhook
  namespace: crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crdhook.crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
rules:
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  resourceNames:
  - trainjobs.ml.example.com
  verbs:
  - get
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  resourceNames:
  - trainjobs.ml.example.com
  verbs:
  - get
  - watch
  - create
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions/status
  resourceNames:
  - trainjobs.ml.example.com
  verbs:
  - patch
- apiGroups:
  - ml.example.com
  resources:
  - trainjobs
  verbs:
  - get
  - list
  - patch
- apiGroups:
  - ml.example.com
  resources:
  - trainjobs/status
  verbs:
  - patch
- apiGroups:
  - ml.example.com
  resources:
  - trainjobs
  verbs:
  - get
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  resourceNames:
  - crdhook.crdhook-system
  verbs:
  - get
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  resourceNames:
  - crdhook.crdhook-system.running
  verbs:
  - get
  - watch
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: crdhook.crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: crdhook.crdhook-system
subjects:
- kind: ServiceAccount
  name: crdhook
  namespace: crdhook-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crdhook.crdhook-system.running
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: crdhook.crdhook-system.running
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: crdhook.crdhook-system.running
subjects:
- kind: ServiceAccount
  name: crdhook
  namespace: crdhook-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: crdhook
  namespace: crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  resourceNames:
  - crdhook-tls
  verbs:
  - get
  - watch
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - configmaps
  resourceNames:
  - crdhook-release
  verbs:
  - get
  - watch
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - services
  resourceNames:
  - crdhook
  verbs:
  - get
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - crdhook
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: crdhook
  namespace: crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: crdhook
subjects:
- kind: ServiceAccount
  name: crdhook
  namespace: crdhook-system
---
apiVersion: v1
kind: Service
metadata:
  name: crdhook
  namespace: crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
spec:
  selector:
    app.kubernetes.io/name: crdhook
  ports:
  - name: https
    port: 443
    targetPort: https
    protocol: TCP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crdhook
  namespace: crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
spec:
  replicas: 2
  minReadySeconds: 3
  progressDeadlineSeconds: 3600
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: crdhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: crdhook
    spec:
      serviceAccountName: crdhook
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: crdhook
        matchLabelKeys:
        - pod-template-hash
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: crdhook
      containers:
      - name: crdhook
        image: crdhook:dev
        command:
        - crdhook
        args:
        - serve
        - --host=
        - --service=$(POD_NAMESPACE)/crdhook
        - --manage-crds
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: POD_UID
          valueFrom:
            fieldRef:
              fieldPath: metadata.uid
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
          limits:
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        ports:
        - name: https
          containerPort: 9443
          protocol: TCP
        - name: probes
          containerPort: 8081
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: probes
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 5
        livenessProbe:
          httpGet:
            path: /healthz
            port: probes
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crdhook
  namespace: crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: crdhook
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: crdhook.crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    limitResponse:
      type: Queue
      queuing:
        queues: 1
        handSize: 1
        queueLengthLimit: 500
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: crdhook.crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
spec:
  priorityLevelConfiguration:
    name: crdhook.crdhook-system
  matchingPrecedence: 1000
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: crdhook
        namespace: crdhook-system
    resourceRules:
    - apiGroups:
      - '*'
      resources:
      - '*'
      verbs:
      - get
      - list
      clusterScope: true
      namespaces:
      - '*'
    - apiGroups:
      - admissionregistration.k8s.io
      resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
      verbs:
      - patch
      clusterScope: true
      namespaces:
      - '*'
    nonResourceRules:
    - verbs:
      - get
      nonResourceURLs:
      - '*'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crdhook.crdhook-system.view
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups:
  - ml.example.com
  resources:
  - trainjobs
  - trainjobs/status
  - trainjobs/scale
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crdhook.crdhook-system.edit
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: server
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups:
  - ml.example.com
  resources:
  - trainjobs
  - trainjobs/scale
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
