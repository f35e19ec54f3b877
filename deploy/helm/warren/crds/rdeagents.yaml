# Written by make generate, from crds/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rdeagents.frp.byai.io
spec:
  group: frp.byai.io
  names:
    kind: RDEAgent
    listKind: RDEAgentList
    plural: rdeagents
    shortNames:
    - rde
    singular: rdeagent
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.owner
      name: Owner
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.addresses
      name: Addresses
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.workloadContainer.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .status.agent.gateway
      name: Gateway
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          RDEAgent is a remote development workload, whose services are reachable at
          stable addresses through one outbound tunnel.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, with no
                    hyphen at either end
                  rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
            type: object
          spec:
            description: Spec says who owns the workload and which services it has.
            properties:
              alias:
                description: |-
                  Alias replaces the RDEAgent's name in its identity and host names, so that two owners in one
                  namespace can each have a "studio". It cannot be changed.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and hyphens, with no
                    hyphen at either end
                  rule: self == '' || self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              authSecret:
                description: |-
                  AuthSecret names a Secret in the same namespace whose key "token" holds the agent's token.
                  If it is not set, Warren generates a token.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'must be the name of a Kubernetes object: at most 253 lower-case
                    letters, digits, hyphens and dots'
                  rule: self == '' || self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
              autoPorts:
                description: |-
                  AutoPorts is how many of the ports on which the workload starts to listen get a link that
                  only the owner can open. It can be at most 32. If it is 0 or not set, none does.
                format: int32
                maximum: 32
                minimum: 0
                type: integer
              build:
                description: |-
                  Build makes the workload container's image from a Dockerfile, or adds dev container
                  features to it. Only a container engine can build, so a pod cannot have this field.
                properties:
                  allowedImages:
                    description: |-
                      AllowedImages are patterns, as in a template's allow.images, for the images that the Dockerfile
                      may start from or copy from. If there are none, it may use any.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  args:
                    additionalProperties:
                      type: string
                    description: Args are the build's arguments.
                    type: object
                  context:
                    description: Context is the directory that the build sees. It
                      must be on one of the workload's volumes.
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: may not be more than 4096 bytes
                      rule: size(bytes(self)) <= 4096
                    - message: must be an absolute path, without ".", ".." or "//"
                      rule: self == '' || self.startsWith('/') && !self.matches(r'//|/\.\.?(/|$)')
                  dockerfile:
                    description: |-
                      Dockerfile is the path of the Dockerfile on that volume. If it is not set, the features are
                      added to the workload container's image.
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: may not be more than 4096 bytes
                      rule: size(bytes(self)) <= 4096
                    - message: must be an absolute path, without ".", ".." or "//"
                      rule: self == '' || self.startsWith('/') && !self.matches(r'//|/\.\.?(/|$)')
                  features:
                    additionalProperties:
                      type: string
                    description: Features has the options of each dev container feature
                      in JSON, by the feature's reference.
                    type: object
                  target:
                    description: Target is the stage of the Dockerfile to build.
                    type: string
                type: object
              busyAbove:
                description: |-
                  BusyAbove is an amount of CPU, such as 500m. A workload that uses more than this stays awake
                  even when nobody is connected.
                maxItems: 0
                maxProperties: 0
                minItems: 1
                minProperties: 1
                minimum: 0
                not:
                  enum:
                  - true
                  - false
                pattern: ^\+?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                x-kubernetes-preserve-unknown-fields: true
              ephemeral:
                description: |-
                  Ephemeral allows a pod that has no persistent volume to sleep, which erases its files.
                  Unless this is true, ttl has no effect on such a pod.
                type: boolean
              localTarget:
                description: |-
                  LocalTarget declares a single TCP service named "default", such as localhost:2222. It is an
                  older form of services, and cannot be combined with that field.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be localhost:PORT, as the agent dials only its own
                    loopback
                  rule: self == '' || self.matches(r'^(?i:localhost|127\.0\.0\.1|\[::1\])?:\d{1,5}$')
                    && int(self.find(r'\d+$')) >= 1 && int(self.find(r'\d+$')) <=
                    65535
              owner:
                description: |-
                  Owner is the user who owns the workload, such as alice or alice@example.com. It is part of
                  every host name and cannot be changed.
                maxLength: 254
                type: string
                x-kubernetes-validations:
                - message: may not be more than 254 bytes
                  rule: size(bytes(self)) <= 254
                - message: must not be empty
                  rule: size(self) > 0
                - message: must have only printable characters
                  rule: '!self.matches(r''[^\pL\pM\pN\pP\pS ]'')'
                - message: must not start or end with a space
                  rule: '!self.startsWith(''\x20'') && !self.endsWith(''\x20'')'
                - message: cannot be changed; delete the RDEAgent and create it again
                  rule: self == oldSelf
              podTemplate:
                description: |-
                  PodTemplate is a partial pod template, with metadata and spec, that Warren merges into the
                  workload's pod. Use it for settings such as volumes, tolerations and annotations. "kubectl
                  explain deployment.spec.template" lists its fields.
                properties:
                  metadata:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      creationTimestamp:
                        format: date-time
                        type: string
                      deletionGracePeriodSeconds:
                        format: int64
                        type: integer
                      deletionTimestamp:
                        format: date-time
                        type: string
                      finalizers:
                        items:
                          type: string
                        type: array
                      generateName:
                        type: string
                      generation:
                        format: int64
                        type: integer
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      managedFields:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            fieldsType:
                              type: string
                            fieldsV1:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            manager:
                              type: string
                            operation:
                              type: string
                            subresource:
                              type: string
                            time:
                              format: date-time
                              type: string
                          type: object
                        type: array
                      name:
                        type: string
                      namespace:
                        type: string
                      ownerReferences:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            blockOwnerDeletion:
                              type: boolean
                            controller:
                              type: boolean
                            kind:
                              type: string
                            name:
                              type: string
                            uid:
                              type: string
                          type: object
                        type: array
                      resourceVersion:
                        type: string
                      selfLink:
                        type: string
                      uid:
                        type: string
                    type: object
                  spec:
                    properties:
                      activeDeadlineSeconds:
                        format: int64
                        type: integer
                      affinity:
                        properties:
                          nodeAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    preference:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                      type: object
                                    weight:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                properties:
                                  nodeSelectorTerms:
                                    items:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                      type: object
                                    type: array
                                type: object
                            type: object
                          podAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      type: object
                                    weight:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  type: object
                                type: array
                            type: object
                          podAntiAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      type: object
                                    weight:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  type: object
                                type: array
                            type: object
                        type: object
                      automountServiceAccountToken:
                        type: boolean
                      containers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            maxItems: 0
                                            maxProperties: 0
                                            minItems: 1
                                            minProperties: 1
                                            not:
                                              enum:
                                              - true
                                              - false
                                            pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                            x-kubernetes-preserve-unknown-fields: true
                                          resource:
                                            type: string
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                    type: object
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    maxItems: 0
                                    maxProperties: 0
                                    minItems: 1
                                    minProperties: 1
                                    not:
                                      enum:
                                      - true
                                      - false
                                    pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    maxItems: 0
                                    maxProperties: 0
                                    minItems: 1
                                    minProperties: 1
                                    not:
                                      enum:
                                      - true
                                      - false
                                    pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          type: integer
                                        type: array
                                    type: object
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  bindMountOptions:
                                    items:
                                      type: string
                                    type: array
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                type: object
                              type: array
                            workingDir:
                              type: string
                          type: object
                        type: array
                      dnsConfig:
                        properties:
                          nameservers:
                            items:
                              type: string
                            type: array
                          options:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          searches:
                            items:
                              type: string
                            type: array
                        type: object
                      dnsPolicy:
                        type: string
                      enableServiceLinks:
                        type: boolean
                      ephemeralContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            maxItems: 0
                                            maxProperties: 0
                                            minItems: 1
                                            minProperties: 1
                                            not:
                                              enum:
                                              - true
                                              - false
                                            pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                            x-kubernetes-preserve-unknown-fields: true
                                          resource:
                                            type: string
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                    type: object
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    maxItems: 0
                                    maxProperties: 0
                                    minItems: 1
                                    minProperties: 1
                                    not:
                                      enum:
                                      - true
                                      - false
                                    pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    maxItems: 0
                                    maxProperties: 0
                                    minItems: 1
                                    minProperties: 1
                                    not:
                                      enum:
                                      - true
                                      - false
                                    pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          type: integer
                                        type: array
                                    type: object
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            targetContainerName:
                              type: string
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  bindMountOptions:
                                    items:
                                      type: string
                                    type: array
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                type: object
                              type: array
                            workingDir:
                              type: string
                          type: object
                        type: array
                      evictionResponders:
                        items:
                          properties:
                            name:
                              type: string
                            priority:
                              format: int32
                              maximum: 2147483647
                              minimum: -2147483648
                              type: integer
                          type: object
                        type: array
                      hostAliases:
                        items:
                          properties:
                            hostnames:
                              items:
                                type: string
                              type: array
                            ip:
                              type: string
                          type: object
                        type: array
                      hostIPC:
                        type: boolean
                      hostNetwork:
                        type: boolean
                      hostPID:
                        type: boolean
                      hostUsers:
                        type: boolean
                      hostname:
                        type: string
                      hostnameOverride:
                        type: string
                      imagePullSecrets:
                        items:
                          properties:
                            name:
                              type: string
                          type: object
                        type: array
                      initContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            maxItems: 0
                                            maxProperties: 0
                                            minItems: 1
                                            minProperties: 1
                                            not:
                                              enum:
                                              - true
                                              - false
                                            pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                            x-kubernetes-preserve-unknown-fields: true
                                          resource:
                                            type: string
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                    type: object
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                        protocol:
                                          type: string
                                        scheme:
                                          type: string
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          x-kubernetes-int-or-string: true
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    maxItems: 0
                                    maxProperties: 0
                                    minItems: 1
                                    minProperties: 1
                                    not:
                                      enum:
                                      - true
                                      - false
                                    pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    maxItems: 0
                                    maxProperties: 0
                                    minItems: 1
                                    minProperties: 1
                                    not:
                                      enum:
                                      - true
                                      - false
                                    pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          maximum: 2147483647
                                          minimum: -2147483648
                                          type: integer
                                        type: array
                                    type: object
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                grpc:
                                  properties:
                                    mode:
                                      type: string
                                    port:
                                      format: int32
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                    protocol:
                                      type: string
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                successThreshold:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      maximum: 2147483647
                                      minimum: -2147483648
                                      x-kubernetes-int-or-string: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  bindMountOptions:
                                    items:
                                      type: string
                                    type: array
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                type: object
                              type: array
                            workingDir:
                              type: string
                          type: object
                        type: array
                      nodeName:
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                      os:
                        properties:
                          name:
                            type: string
                        type: object
                      overhead:
                        additionalProperties:
                          maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                      preemptionPolicy:
                        type: string
                      priority:
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      priorityClassName:
                        type: string
                      readinessGates:
                        items:
                          properties:
                            conditionType:
                              type: string
                          type: object
                        type: array
                      resourceClaims:
                        items:
                          properties:
                            name:
                              type: string
                            resourceClaimName:
                              type: string
                            resourceClaimTemplateName:
                              type: string
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              maxItems: 0
                              maxProperties: 0
                              minItems: 1
                              minProperties: 1
                              not:
                                enum:
                                - true
                                - false
                              pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                          requests:
                            additionalProperties:
                              maxItems: 0
                              maxProperties: 0
                              minItems: 1
                              minProperties: 1
                              not:
                                enum:
                                - true
                                - false
                              pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      restartPolicy:
                        type: string
                      runtimeClassName:
                        type: string
                      schedulerName:
                        type: string
                      schedulingGates:
                        items:
                          properties:
                            name:
                              type: string
                          type: object
                        type: array
                      schedulingGroup:
                        properties:
                          podGroupName:
                            type: string
                        type: object
                      securityContext:
                        properties:
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            type: object
                          fsGroup:
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            type: string
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            type: string
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            type: object
                          supplementalGroups:
                            items:
                              format: int64
                              type: integer
                            type: array
                          supplementalGroupsPolicy:
                            type: string
                          sysctls:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      serviceAccount:
                        type: string
                      serviceAccountName:
                        type: string
                      setHostnameAsFQDN:
                        type: boolean
                      shareProcessNamespace:
                        type: boolean
                      subdomain:
                        type: string
                      terminationGracePeriodSeconds:
                        format: int64
                        type: integer
                      tolerations:
                        items:
                          properties:
                            effect:
                              type: string
                            key:
                              type: string
                            operator:
                              type: string
                            tolerationSeconds:
                              format: int64
                              type: integer
                            value:
                              type: string
                          type: object
                        type: array
                      topologySpreadConstraints:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            maxSkew:
                              format: int32
                              maximum: 2147483647
                              minimum: -2147483648
                              type: integer
                            minDomains:
                              format: int32
                              maximum: 2147483647
                              minimum: -2147483648
                              type: integer
                            nodeAffinityPolicy:
                              type: string
                            nodeTaintsPolicy:
                              type: string
                            topologyKey:
                              type: string
                            whenUnsatisfiable:
                              type: string
                          type: object
                        type: array
                      volumes:
                        items:
                          properties:
                            awsElasticBlockStore:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              type: object
                            azureDisk:
                              properties:
                                cachingMode:
                                  type: string
                                diskName:
                                  type: string
                                diskURI:
                                  type: string
                                fsType:
                                  type: string
                                kind:
                                  type: string
                                readOnly:
                                  type: boolean
                              type: object
                            azureFile:
                              properties:
                                readOnly:
                                  type: boolean
                                secretName:
                                  type: string
                                shareName:
                                  type: string
                              type: object
                            cephfs:
                              properties:
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretFile:
                                  type: string
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                user:
                                  type: string
                              type: object
                            cinder:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                volumeID:
                                  type: string
                              type: object
                            configMap:
                              properties:
                                defaultMode:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                defaultUser:
                                  format: int64
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        maximum: 2147483647
                                        minimum: -2147483648
                                        type: integer
                                      path:
                                        type: string
                                      user:
                                        format: int64
                                        type: integer
                                    type: object
                                  type: array
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              type: object
                            csi:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                nodePublishSecretRef:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                readOnly:
                                  type: boolean
                                volumeAttributes:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            downwardAPI:
                              properties:
                                defaultMode:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                defaultUser:
                                  format: int64
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        type: object
                                      mode:
                                        format: int32
                                        maximum: 2147483647
                                        minimum: -2147483648
                                        type: integer
                                      path:
                                        type: string
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            maxItems: 0
                                            maxProperties: 0
                                            minItems: 1
                                            minProperties: 1
                                            not:
                                              enum:
                                              - true
                                              - false
                                            pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                            x-kubernetes-preserve-unknown-fields: true
                                          resource:
                                            type: string
                                        type: object
                                      user:
                                        format: int64
                                        type: integer
                                    type: object
                                  type: array
                              type: object
                            emptyDir:
                              properties:
                                medium:
                                  type: string
                                mode:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                sizeLimit:
                                  maxItems: 0
                                  maxProperties: 0
                                  minItems: 1
                                  minProperties: 1
                                  not:
                                    enum:
                                    - true
                                    - false
                                  pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            ephemeral:
                              properties:
                                volumeClaimTemplate:
                                  properties:
                                    metadata:
                                      properties:
                                        annotations:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        creationTimestamp:
                                          format: date-time
                                          type: string
                                        deletionGracePeriodSeconds:
                                          format: int64
                                          type: integer
                                        deletionTimestamp:
                                          format: date-time
                                          type: string
                                        finalizers:
                                          items:
                                            type: string
                                          type: array
                                        generateName:
                                          type: string
                                        generation:
                                          format: int64
                                          type: integer
                                        labels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        managedFields:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              fieldsType:
                                                type: string
                                              fieldsV1:
                                                type: object
                                                x-kubernetes-preserve-unknown-fields: true
                                              manager:
                                                type: string
                                              operation:
                                                type: string
                                              subresource:
                                                type: string
                                              time:
                                                format: date-time
                                                type: string
                                            type: object
                                          type: array
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                        ownerReferences:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              blockOwnerDeletion:
                                                type: boolean
                                              controller:
                                                type: boolean
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                              uid:
                                                type: string
                                            type: object
                                          type: array
                                        resourceVersion:
                                          type: string
                                        selfLink:
                                          type: string
                                        uid:
                                          type: string
                                      type: object
                                    spec:
                                      properties:
                                        accessModes:
                                          items:
                                            type: string
                                          type: array
                                        dataSource:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                          type: object
                                        dataSourceRef:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                            namespace:
                                              type: string
                                          type: object
                                        resources:
                                          properties:
                                            limits:
                                              additionalProperties:
                                                maxItems: 0
                                                maxProperties: 0
                                                minItems: 1
                                                minProperties: 1
                                                not:
                                                  enum:
                                                  - true
                                                  - false
                                                pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: object
                                            requests:
                                              additionalProperties:
                                                maxItems: 0
                                                maxProperties: 0
                                                minItems: 1
                                                minProperties: 1
                                                not:
                                                  enum:
                                                  - true
                                                  - false
                                                pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: object
                                          type: object
                                        selector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        storageClassName:
                                          type: string
                                        volumeAttributesClassName:
                                          type: string
                                        volumeMode:
                                          type: string
                                        volumeName:
                                          type: string
                                      type: object
                                  type: object
                              type: object
                            fc:
                              properties:
                                fsType:
                                  type: string
                                lun:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                readOnly:
                                  type: boolean
                                targetWWNs:
                                  items:
                                    type: string
                                  type: array
                                wwids:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            flexVolume:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                options:
                                  additionalProperties:
                                    type: string
                                  type: object
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                              type: object
                            flocker:
                              properties:
                                datasetName:
                                  type: string
                                datasetUUID:
                                  type: string
                              type: object
                            gcePersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                pdName:
                                  type: string
                                readOnly:
                                  type: boolean
                              type: object
                            gitRepo:
                              properties:
                                directory:
                                  type: string
                                repository:
                                  type: string
                                revision:
                                  type: string
                              type: object
                            glusterfs:
                              properties:
                                endpoints:
                                  type: string
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                              type: object
                            hostPath:
                              properties:
                                path:
                                  type: string
                                type:
                                  type: string
                              type: object
                            image:
                              properties:
                                pullPolicy:
                                  type: string
                                reference:
                                  type: string
                              type: object
                            iscsi:
                              properties:
                                chapAuthDiscovery:
                                  type: boolean
                                chapAuthSession:
                                  type: boolean
                                fsType:
                                  type: string
                                initiatorName:
                                  type: string
                                iqn:
                                  type: string
                                iscsiInterface:
                                  type: string
                                lun:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                portals:
                                  items:
                                    type: string
                                  type: array
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                targetPortal:
                                  type: string
                              type: object
                            name:
                              type: string
                            nfs:
                              properties:
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                server:
                                  type: string
                              type: object
                            persistentVolumeClaim:
                              properties:
                                claimName:
                                  type: string
                                readOnly:
                                  type: boolean
                              type: object
                            photonPersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                pdID:
                                  type: string
                              type: object
                            portworxVolume:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              type: object
                            projected:
                              properties:
                                defaultMode:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                defaultUser:
                                  format: int64
                                  type: integer
                                sources:
                                  items:
                                    properties:
                                      clusterTrustBundle:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          signerName:
                                            type: string
                                          user:
                                            format: int64
                                            type: integer
                                        type: object
                                      configMap:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  maximum: 2147483647
                                                  minimum: -2147483648
                                                  type: integer
                                                path:
                                                  type: string
                                                user:
                                                  format: int64
                                                  type: integer
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      downwardAPI:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                fieldRef:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldPath:
                                                      type: string
                                                  type: object
                                                mode:
                                                  format: int32
                                                  maximum: 2147483647
                                                  minimum: -2147483648
                                                  type: integer
                                                path:
                                                  type: string
                                                resourceFieldRef:
                                                  properties:
                                                    containerName:
                                                      type: string
                                                    divisor:
                                                      maxItems: 0
                                                      maxProperties: 0
                                                      minItems: 1
                                                      minProperties: 1
                                                      not:
                                                        enum:
                                                        - true
                                                        - false
                                                      pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                                      x-kubernetes-preserve-unknown-fields: true
                                                    resource:
                                                      type: string
                                                  type: object
                                                user:
                                                  format: int64
                                                  type: integer
                                              type: object
                                            type: array
                                        type: object
                                      podCertificate:
                                        properties:
                                          certificateChainPath:
                                            type: string
                                          credentialBundlePath:
                                            type: string
                                          keyPath:
                                            type: string
                                          keyType:
                                            type: string
                                          maxExpirationSeconds:
                                            format: int32
                                            maximum: 2147483647
                                            minimum: -2147483648
                                            type: integer
                                          signerName:
                                            type: string
                                          user:
                                            format: int64
                                            type: integer
                                          userAnnotations:
                                            additionalProperties:
                                              type: string
                                            type: object
                                        type: object
                                      secret:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  maximum: 2147483647
                                                  minimum: -2147483648
                                                  type: integer
                                                path:
                                                  type: string
                                                user:
                                                  format: int64
                                                  type: integer
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      serviceAccountToken:
                                        properties:
                                          audience:
                                            type: string
                                          expirationSeconds:
                                            format: int64
                                            type: integer
                                          path:
                                            type: string
                                          user:
                                            format: int64
                                            type: integer
                                        type: object
                                    type: object
                                  type: array
                              type: object
                            quobyte:
                              properties:
                                group:
                                  type: string
                                readOnly:
                                  type: boolean
                                registry:
                                  type: string
                                tenant:
                                  type: string
                                user:
                                  type: string
                                volume:
                                  type: string
                              type: object
                            rbd:
                              properties:
                                fsType:
                                  type: string
                                image:
                                  type: string
                                keyring:
                                  type: string
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                pool:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                user:
                                  type: string
                              type: object
                            scaleIO:
                              properties:
                                fsType:
                                  type: string
                                gateway:
                                  type: string
                                protectionDomain:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                sslEnabled:
                                  type: boolean
                                storageMode:
                                  type: string
                                storagePool:
                                  type: string
                                system:
                                  type: string
                                volumeName:
                                  type: string
                              type: object
                            secret:
                              properties:
                                defaultMode:
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
                                defaultUser:
                                  format: int64
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        maximum: 2147483647
                                        minimum: -2147483648
                                        type: integer
                                      path:
                                        type: string
                                      user:
                                        format: int64
                                        type: integer
                                    type: object
                                  type: array
                                optional:
                                  type: boolean
                                secretName:
                                  type: string
                              type: object
                            storageos:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                volumeName:
                                  type: string
                                volumeNamespace:
                                  type: string
                              type: object
                            vsphereVolume:
                              properties:
                                fsType:
                                  type: string
                                storagePolicyID:
                                  type: string
                                storagePolicyName:
                                  type: string
                                volumePath:
                                  type: string
                              type: object
                          type: object
                        type: array
                    type: object
                type: object
              quietBelow:
                description: |-
                  QuietBelow is a number of bytes per minute, such as 4Ki. A connection that carries less
                  traffic than this does not keep the workload awake.
                maxItems: 0
                maxProperties: 0
                minItems: 1
                minProperties: 1
                minimum: 0
                not:
                  enum:
                  - true
                  - false
                pattern: ^\+?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                x-kubernetes-preserve-unknown-fields: true
              serverUrl:
                description: |-
                  ServerURL is the address that the agent in the workload's pod connects to, such as
                  wss://warren.example.com/ws. The default is this installation's gateway.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: may not be more than 2048 bytes
                  rule: size(bytes(self)) <= 2048
                - message: must be a URL such as wss://warren.example.com/ws
                  rule: self == '' || isURL(self) && !self.matches(r'^\w+://[^/?]*[^/?@]\[')
                    && url(self).getScheme() in ['ws', 'wss', 'http', 'https'] &&
                    size(url(self).getHostname()) > 0
              services:
                description: Services are the workload's ports that users can reach.
                  There can be at most 64.
                items:
                  description: Service is one port of a workload, and who may reach
                    it.
                  properties:
                    access:
                      description: |-
                        Access says who may reach the service: owner (the owner, the users in sharedWith and
                        administrators), authenticated (every user) or public (anyone). The default is owner for an
                        HTTP service and for a service with sharedWith. For other TCP and UDP services the server's
                        --default-tcp-access decides. Only a public TCP or UDP service gets a port on the gateway.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'supported values: "owner", "authenticated", "public"'
                        rule: self in ['', 'owner', 'authenticated', 'public']
                    allowFrom:
                      description: |-
                        AllowFrom lists the IP addresses and CIDRs that clients may connect from. If it is empty,
                        they may connect from anywhere. There can be at most 256 entries.
                      items:
                        anyOf:
                        - format: cidr
                        - format: ipv6
                        - pattern: ^[^:]*$
                        maxLength: 49
                        type: string
                        x-kubernetes-validations:
                        - message: must be an IP address or a CIDR such as 192.0.2.0/24
                          rule: 'self.contains('':'') ? !self.matches(r''[/.]0\d|:0\d+\.|\w{5}'')
                            : self.matches(r''^((25[0-5]|(2[0-4]|1\d|[1-9])?\d)\.){3}(25[0-5]|(2[0-4]|1\d|[1-9])?\d)(/([12]?\d|3[0-2]))?$'')'
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    appProtocol:
                      description: |-
                        AppProtocol is h2c for an HTTP service that speaks HTTP/2 without TLS, as gRPC servers do.
                        If it is not set, the gateway uses HTTP/1.1.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'supported values: "h2c"'
                        rule: self in ['', 'h2c']
                    externalPort:
                      description: |-
                        ExternalPort is the gateway's port for a public TCP or UDP service. If it is not set, Warren
                        allocates a port, and keeps it for as long as the service exists. A TCP and a UDP service of
                        one RDEAgent may have the same number.
                      format: int32
                      type: integer
                      x-kubernetes-validations:
                      - message: must be between 1 and 65535
                        rule: self >= 0 && self <= 65535
                    name:
                      description: |-
                        Name identifies the service within this RDEAgent, and is part of an HTTP service's host
                        names. It must be a DNS label that does not contain "--".
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and hyphens, with
                          no hyphen at either end
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      - message: must not contain "--", which ends the service's part
                          of a host name
                        rule: '!self.contains(''--'')'
                      - message: is reserved, as browsers read a host name that starts
                          with "xn--" as Punycode
                        rule: self != 'xn'
                    port:
                      description: |-
                        Port is the port on which the service listens. The agent connects to it on localhost.
                        An SSH service has no port, and every other service needs one.
                      format: int32
                      type: integer
                    protocol:
                      description: |-
                        Protocol is TCP, UDP, HTTP or SSH, in upper or lower case. Gateways route TCP and UDP by port,
                        and HTTP by host name. Warren serves SSH itself, and only to users who have logged in to Warren.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'supported values: "TCP", "UDP", "HTTP", "SSH"'
                        rule: self.upperAscii() in ['TCP', 'UDP', 'HTTP', 'SSH']
                    rewriteHost:
                      description: |-
                        RewriteHost makes requests to an HTTP service look as if they were sent to localhost. Use it
                        for an app that accepts no other host name.
                      type: boolean
                    sharedWith:
                      description: |-
                        SharedWith lists other users who may reach the service as its owner can. Write a group as
                        group:NAME. There can be at most 256 entries.
                      items:
                        maxLength: 254
                        type: string
                        x-kubernetes-validations:
                        - message: may not be more than 254 bytes
                          rule: size(bytes(self)) <= 254
                        - message: must not be empty
                          rule: size(self) > 0
                        - message: must have only printable characters
                          rule: '!self.matches(r''[^\pL\pM\pN\pP\pS ]'')'
                        - message: must not start or end with a space
                          rule: '!self.startsWith(''\x20'') && !self.endsWith(''\x20'')'
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - protocol
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .port
                    message: must be between 1 and 65535
                    rule: has(self.protocol) && self.protocol.upperAscii() == 'SSH'
                      || has(self.port) && self.port >= 1 && self.port <= 65535
                  - fieldPath: .port
                    message: is not for SSH, which Warren serves itself; an sshd of
                      your own is a TCP service
                    rule: '!has(self.port) || self.port == 0 || !(has(self.protocol)
                      && self.protocol.upperAscii() == ''SSH'')'
                  - fieldPath: .access
                    message: cannot be public for SSH, whose only credential is a
                      login to Warren
                    rule: '!has(self.access) || self.access != ''public'' || !(has(self.protocol)
                      && self.protocol.upperAscii() == ''SSH'')'
                  - fieldPath: .externalPort
                    message: is only for TCP and UDP services; HTTP is routed by host
                      name, and SSH by warren ssh
                    rule: '!has(self.externalPort) || self.externalPort == 0 || self.protocol.upperAscii()
                      in [''TCP'', ''UDP'']'
                  - fieldPath: .appProtocol
                    message: is only for HTTP services
                    rule: '!has(self.appProtocol) || self.appProtocol == '''' || self.protocol.upperAscii()
                      == ''HTTP'''
                  - fieldPath: .rewriteHost
                    message: is only for HTTP services
                    rule: '!has(self.rewriteHost) || !self.rewriteHost || self.protocol.upperAscii()
                      == ''HTTP'''
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: two services have the same externalPort and protocol
                  rule: self.all(a, !has(a.externalPort) || a.externalPort == 0 ||
                    self.exists_one(b, has(b.externalPort) && b.externalPort == a.externalPort
                    && b.protocol.upperAscii() == a.protocol.upperAscii()))
              setup:
                description: |-
                  Setup prepares the workload container for a developer, with a home directory that lasts and
                  a clone of a repository. Unless the container has a command, Warren's own program is then
                  its main process.
                properties:
                  directory:
                    description: |-
                      Directory is where the repository is cloned, in a folder of its name. It should be on a volume.
                      The default is /workspaces.
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: may not be more than 4096 bytes
                      rule: size(bytes(self)) <= 4096
                    - message: must be an absolute path, without ".", ".." or "//"
                      rule: self == '' || self.startsWith('/') && !self.matches(r'//|/\.\.?(/|$)')
                  dotfiles:
                    description: Dotfiles is the URL of a Git repository with the
                      user's settings.
                    type: string
                  gitEmail:
                    description: GitEmail is Git's user.email, unless the user has
                      set one.
                    type: string
                  gitName:
                    description: GitName is Git's user.name, unless the user has set
                      one.
                    type: string
                  home:
                    description: |-
                      Home is a directory on a volume, which becomes the user's home directory. It starts as a copy
                      of the one in the image. If it is not set, the image's own is used.
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: may not be more than 4096 bytes
                      rule: size(bytes(self)) <= 4096
                    - message: must be an absolute path, without ".", ".." or "//"
                      rule: self == '' || self.startsWith('/') && !self.matches(r'//|/\.\.?(/|$)')
                  inspect:
                    description: |-
                      Inspect runs Warren's own image in place of the workload's, only to read the repository's
                      devcontainer.json. Warren sets it while it creates or rebuilds a workspace.
                    type: boolean
                  processes:
                    description: Processes run in the background as the user, and
                      are started again if they end.
                    items:
                      description: Process is a program that runs beside the user's
                        shells, such as a browser IDE.
                      properties:
                        command:
                          description: Command is the program and its arguments.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        name:
                          description: Name identifies the process in the log.
                          type: string
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  ref:
                    description: Ref is the branch or tag to check out. The default
                      is the repository's default branch.
                    type: string
                  repo:
                    description: Repo is the URL of a Git repository. It is cloned
                      once, and never overwritten.
                    type: string
                  secrets:
                    description: |-
                      Secrets name the owner's secrets that shells and commands get as variables. Only a workspace
                      that names them too gets their values.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              sleepMode:
                description: |-
                  SleepMode is what sleep does to the workload's processes: stop ends them, and freeze pauses
                  them until the wake. The default is freeze for a container on one machine, and otherwise
                  stop. A pod cannot be frozen.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: 'supported values: "stop", "freeze"'
                  rule: self in ['', 'stop', 'freeze']
              sshPublicKeys:
                description: |-
                  SSHPublicKeys are the lines of an authorized_keys file for the workload container, or for an
                  agent that runs with --authorized-keys. There can be at most 64.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a key may not be more than 8192 bytes
                  rule: self.all(key, size(bytes(key)) <= 8192)
                - message: one is a private key; give the contents of its .pub file
                  rule: self.all(key, !key.contains('PRIVATE KEY'))
                - message: each must be one line of an authorized_keys file, such
                    as "ssh-ed25519 AAAA..."
                  rule: self.all(key, key.contains('PRIVATE KEY') || key.trim().matches(r'^[^\r\n\0]+[
                    \t][^\r\n\0]+$'))
              sshUser:
                description: SSHUser is the login name that "warren ssh" uses. If
                  it is not set, ssh chooses the name.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: 'must be a login name: at most 64 letters, digits and "_.@-",
                    not starting with one of ".@-"'
                  rule: self == '' || self.matches(r'^[A-Za-z0-9_][A-Za-z0-9_.@-]*$')
              stopAfter:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  StopAfter is how long a workload stays frozen before its processes are ended. It is written
                  as ttl is. The default is 72h, and 0 means never.
                maxLength: 80
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number of seconds, or a duration such as 30m,
                    1h30m or 1d
                  rule: 'type(self) == int ? self >= 0 : size(self) > 0 && self.matches(r''^(\d{1,10}|(\d{1,5}d)?(\d{1,10}(\.\d{1,9})?[hms]){0,3})$'')'
                - message: must be shorter than 68 years
                  rule: 'type(self) == int || self.matches(r''^\d+$'') ? int(self)
                    <= 2147483647 : !self.matches(r''^(\d+d)?([\d.]+[hms])*$'') ||
                    86400 * (self.contains(''d'') ? int(self.find(r''\d+'')) : 0)
                    + duration(''0s'' + self.find(''[^d]*$'')).getSeconds() <= 2147483647'
              storage:
                description: Storage lists the workload container's persistent volumes.
                  There can be at most 16.
                items:
                  description: Storage is a persistent volume of the workload container.
                  properties:
                    mountPath:
                      description: |-
                        MountPath is the absolute path of the volume in the workload container. Leave it out for a
                        volume that only the containers of podTemplate mount.
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: may not be more than 4096 bytes
                        rule: size(bytes(self)) <= 4096
                      - message: must be an absolute path, without ".", ".." or "//"
                        rule: self == '' || self.startsWith('/') && !self.matches(r'//|/\.\.?(/|$)')
                    name:
                      description: Name identifies the volume within this RDEAgent.
                        It must be a DNS label.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and hyphens, with
                          no hyphen at either end
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    reclaimPolicy:
                      description: |-
                        ReclaimPolicy says what happens when the RDEAgent is deleted. Retain, the default, keeps the
                        claim. Delete deletes the claim and its data.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'supported values: "Retain", "Delete"'
                        rule: self in ['', 'Retain', 'Delete']
                    size:
                      allOf:
                      - pattern: ^\+?[0.]*[1-9]
                      anyOf:
                      - type: integer
                      - type: string
                      description: Size is the capacity to claim, such as 20Gi.
                      minimum: 1
                      pattern: ^\+?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a size such as 20Gi
                        rule: '!string(self).endsWith(''B'')'
                    storageClass:
                      description: |-
                        StorageClass is the storage class of the volume's claim. If it is not set, the cluster's
                        default class applies.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the name of a Kubernetes object: at most
                          253 lower-case letters, digits, hyphens and dots'
                        rule: self == '' || self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  required:
                  - name
                  - size
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: two volumes have the same mountPath
                  rule: self.all(a, !has(a.mountPath) || a.mountPath == '' || self.exists_one(b,
                    has(b.mountPath) && b.mountPath != '' && (a.mountPath == b.mountPath
                    || a.mountPath == b.mountPath + '/' || a.mountPath + '/' == b.mountPath)))
              suspended:
                description: |-
                  Suspended stops the workload, which then gets no traffic but keeps its addresses. If a
                  manifest does not set this field, "warren apply" keeps its current value.
                type: boolean
              ttl:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  TTL is how long the workload may be idle before it sleeps. It is a number of seconds, or a
                  duration such as 30m, 1h30m or 1d. If it is 0 or not set, the workload never sleeps by
                  itself.
                maxLength: 80
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number of seconds, or a duration such as 30m,
                    1h30m or 1d
                  rule: 'type(self) == int ? self >= 0 : size(self) > 0 && self.matches(r''^(\d{1,10}|(\d{1,5}d)?(\d{1,10}(\.\d{1,9})?[hms]){0,3})$'')'
                - message: must be shorter than 68 years
                  rule: 'type(self) == int || self.matches(r''^\d+$'') ? int(self)
                    <= 2147483647 : !self.matches(r''^(\d+d)?([\d.]+[hms])*$'') ||
                    86400 * (self.contains(''d'') ? int(self.find(r''\d+'')) : 0)
                    + duration(''0s'' + self.find(''[^d]*$'')).getSeconds() <= 2147483647'
              workloadContainer:
                description: |-
                  WorkloadContainer is the container that runs the services, written as for Kubernetes. Its
                  name is optional. If this field is not set, Warren runs nothing, and you run the agent yourself.
                properties:
                  args:
                    description: 'Arguments to the entrypoint. The container image''s
                      CMD is used if this is not provided. Variable references $(VAR_NAME)
                      are expanded using the container''s environment. If a variable
                      cannot be resolved, the reference in the input string will be
                      unchanged. Double $$ are reduced to a single $, which allows
                      for escaping the $(VAR_NAME) syntax: i.e. "$$(VAR_NAME)" will
                      produce the string literal "$(VAR_NAME)". Escaped references
                      will never be expanded, regardless of whether the variable exists
                      or not. Cannot be updated. More info: https://kubernetes.io/docs/tasks/inject-data-application/define-command-argument-container/#running-a-command-in-a-shell'
                    items:
                      type: string
                    type: array
                  command:
                    description: 'Entrypoint array. Not executed within a shell. The
                      container image''s ENTRYPOINT is used if this is not provided.
                      Variable references $(VAR_NAME) are expanded using the container''s
                      environment. If a variable cannot be resolved, the reference
                      in the input string will be unchanged. Double $$ are reduced
                      to a single $, which allows for escaping the $(VAR_NAME) syntax:
                      i.e. "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                      Escaped references will never be expanded, regardless of whether
                      the variable exists or not. Cannot be updated. More info: https://kubernetes.io/docs/tasks/inject-data-application/define-command-argument-container/#running-a-command-in-a-shell'
                    items:
                      type: string
                    type: array
                  env:
                    description: List of environment variables to set in the container.
                      Cannot be updated.
                    items:
                      properties:
                        name:
                          description: Name of the environment variable. May consist
                            of any printable ASCII characters except '='.
                          type: string
                        value:
                          description: 'Variable references $(VAR_NAME) are expanded
                            using the previously defined environment variables in
                            the container and any service environment variables. If
                            a variable cannot be resolved, the reference in the input
                            string will be unchanged. Double $$ are reduced to a single
                            $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                            Escaped references will never be expanded, regardless
                            of whether the variable exists or not. Defaults to "".'
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value.
                            Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: The key to select from the ConfigMap's
                                    Data field. Keys in the BinaryData field are not
                                    currently propagated to container env vars.
                                  type: string
                                name:
                                  description: 'Name of the referent. This field is
                                    effectively required, but due to backwards compatibility
                                    is allowed to be empty. Instances of this type
                                    with an empty value here are almost certainly
                                    wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
                                  type: boolean
                              type: object
                            fieldRef:
                              description: 'Selects a field of the pod: supports metadata.name,
                                metadata.namespace, `metadata.labels[''<KEY>'']`,
                                `metadata.annotations[''<KEY>'']`, spec.nodeName,
                                spec.serviceAccountName, status.hostIP, status.podIP,
                                status.podIPs.'
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath
                                    is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the
                                    specified API version.
                                  type: string
                              type: object
                            fileKeyRef:
                              description: FileKeyRef selects a key of the env file.
                                Requires the EnvFiles feature gate to be enabled.
                              properties:
                                key:
                                  description: The key within the env file. An invalid
                                    key will prevent the pod from starting. The keys
                                    defined within a source may consist of any printable
                                    ASCII characters except '='. During Alpha stage
                                    of the EnvFiles feature gate, the key size is
                                    limited to 128 characters.
                                  type: string
                                optional:
                                  description: |-
                                    Specify whether the file or its key must be defined. If the file or key does not exist, then the env var is not published. If optional is set to true and the specified key does not exist, the environment variable will not be set in the Pod's containers.

                                    If optional is set to false and the specified key does not exist, an error will be returned during Pod creation.
                                  type: boolean
                                path:
                                  description: The path within the volume from which
                                    to select the file. Must be relative and may not
                                    contain the '..' path or start with '..'.
                                  type: string
                                volumeName:
                                  description: The name of the volume mount containing
                                    the env file.
                                  type: string
                              type: object
                            resourceFieldRef:
                              description: 'Selects a resource of the container: only
                                resources limits and requests (limits.cpu, limits.memory,
                                limits.ephemeral-storage, requests.cpu, requests.memory
                                and requests.ephemeral-storage) are currently supported.'
                              properties:
                                containerName:
                                  description: 'Container name: required for volumes,
                                    optional for env vars'
                                  type: string
                                divisor:
                                  description: Specifies the output format of the
                                    exposed resources, defaults to "1"
                                  maxItems: 0
                                  maxProperties: 0
                                  minItems: 1
                                  minProperties: 1
                                  not:
                                    enum:
                                    - true
                                    - false
                                  pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                                  x-kubernetes-preserve-unknown-fields: true
                                resource:
                                  description: 'Required: resource to select'
                                  type: string
                              type: object
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's
                                namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must
                                    be a valid secret key.
                                  type: string
                                name:
                                  description: 'Name of the referent. This field is
                                    effectively required, but due to backwards compatibility
                                    is allowed to be empty. Instances of this type
                                    with an empty value here are almost certainly
                                    wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key
                                    must be defined
                                  type: boolean
                              type: object
                          type: object
                      type: object
                    type: array
                  envFrom:
                    description: List of sources to populate environment variables
                      in the container. The keys defined within a source may consist
                      of any printable ASCII characters except '='. When a key exists
                      in multiple sources, the value associated with the last source
                      will take precedence. Values defined by an Env with a duplicate
                      key will take precedence. Cannot be updated.
                    items:
                      properties:
                        configMapRef:
                          description: The ConfigMap to select from
                          properties:
                            name:
                              description: 'Name of the referent. This field is effectively
                                required, but due to backwards compatibility is allowed
                                to be empty. Instances of this type with an empty
                                value here are almost certainly wrong. More info:
                                https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                              type: string
                            optional:
                              description: Specify whether the ConfigMap must be defined
                              type: boolean
                          type: object
                        prefix:
                          description: Optional text to prepend to the name of each
                            environment variable. May consist of any printable ASCII
                            characters except '='.
                          type: string
                        secretRef:
                          description: The Secret to select from
                          properties:
                            name:
                              description: 'Name of the referent. This field is effectively
                                required, but due to backwards compatibility is allowed
                                to be empty. Instances of this type with an empty
                                value here are almost certainly wrong. More info:
                                https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                              type: string
                            optional:
                              description: Specify whether the Secret must be defined
                              type: boolean
                          type: object
                      type: object
                    type: array
                  image:
                    description: 'Container image name. More info: https://kubernetes.io/docs/concepts/containers/images
                      This field is optional to allow higher level config management
                      to default or override container images in workload controllers
                      like Deployments and StatefulSets.'
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: size(self) > 0
                  imagePullPolicy:
                    description: 'Image pull policy. One of Always, Never, IfNotPresent.
                      Defaults to Always if :latest tag is specified, or IfNotPresent
                      otherwise. Cannot be updated. More info: https://kubernetes.io/docs/concepts/containers/images#updating-images'
                    type: string
                  lifecycle:
                    description: Actions that the management system should take in
                      response to container lifecycle events. Cannot be updated.
                    properties:
                      postStart:
                        description: 'PostStart is called immediately after a container
                          is created. If the handler fails, the container is terminated
                          and restarted according to its restart policy. Other management
                          of the container blocks until the hook completes. More info:
                          https://kubernetes.io/docs/concepts/containers/container-lifecycle-hooks/#container-hooks'
                        properties:
                          exec:
                            description: Exec specifies a command to execute in the
                              container.
                            properties:
                              command:
                                description: Command is the command line to execute
                                  inside the container, the working directory for
                                  the command  is root ('/') in the container's filesystem.
                                  The command is simply exec'd, it is not run inside
                                  a shell, so traditional shell instructions ('|',
                                  etc) won't work. To use a shell, you need to explicitly
                                  call out to that shell. Exit status of 0 is treated
                                  as live/healthy and non-zero is unhealthy.
                                items:
                                  type: string
                                type: array
                            type: object
                          httpGet:
                            description: HTTPGet specifies an HTTP GET request to
                              perform.
                            properties:
                              host:
                                description: Host name to connect to, defaults to
                                  the pod IP. You probably want to set "Host" in httpHeaders
                                  instead.
                                type: string
                              httpHeaders:
                                description: Custom headers to set in the request.
                                  HTTP allows repeated headers.
                                items:
                                  properties:
                                    name:
                                      description: The header field name. This will
                                        be canonicalized upon output, so case-variant
                                        names will be understood as the same header.
                                      type: string
                                    value:
                                      description: The header field value
                                      type: string
                                  type: object
                                type: array
                              path:
                                description: Path to access on the HTTP server.
                                type: string
                              port:
                                description: Name or number of the port to access
                                  on the container. Number must be in the range 1
                                  to 65535. Name must be an IANA_SVC_NAME.
                                maximum: 2147483647
                                minimum: -2147483648
                                x-kubernetes-int-or-string: true
                              protocol:
                                description: Protocol selects the wire protocol for
                                  the probe connection. Nil defaults to HTTP/1.1.
                                type: string
                              scheme:
                                description: Scheme to use for connecting to the host.
                                  Defaults to HTTP.
                                type: string
                            type: object
                          sleep:
                            description: Sleep represents a duration that the container
                              should sleep.
                            properties:
                              seconds:
                                description: Seconds is the number of seconds to sleep.
                                format: int64
                                type: integer
                            type: object
                          tcpSocket:
                            description: Deprecated. TCPSocket is NOT supported as
                              a LifecycleHandler and kept for backward compatibility.
                              There is no validation of this field and lifecycle hooks
                              will fail at runtime when it is specified.
                            properties:
                              host:
                                description: 'Optional: Host name to connect to, defaults
                                  to the pod IP.'
                                type: string
                              port:
                                description: Number or name of the port to access
                                  on the container. Number must be in the range 1
                                  to 65535. Name must be an IANA_SVC_NAME.
                                maximum: 2147483647
                                minimum: -2147483648
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      preStop:
                        description: 'PreStop is called immediately before a container
                          is terminated due to an API request or management event
                          such as liveness/startup probe failure, preemption, resource
                          contention, etc. The handler is not called if the container
                          crashes or exits. The Pod''s termination grace period countdown
                          begins before the PreStop hook is executed. Regardless of
                          the outcome of the handler, the container will eventually
                          terminate within the Pod''s termination grace period (unless
                          delayed by finalizers). Other management of the container
                          blocks until the hook completes or until the termination
                          grace period is reached. More info: https://kubernetes.io/docs/concepts/containers/container-lifecycle-hooks/#container-hooks'
                        properties:
                          exec:
                            description: Exec specifies a command to execute in the
                              container.
                            properties:
                              command:
                                description: Command is the command line to execute
                                  inside the container, the working directory for
                                  the command  is root ('/') in the container's filesystem.
                                  The command is simply exec'd, it is not run inside
                                  a shell, so traditional shell instructions ('|',
                                  etc) won't work. To use a shell, you need to explicitly
                                  call out to that shell. Exit status of 0 is treated
                                  as live/healthy and non-zero is unhealthy.
                                items:
                                  type: string
                                type: array
                            type: object
                          httpGet:
                            description: HTTPGet specifies an HTTP GET request to
                              perform.
                            properties:
                              host:
                                description: Host name to connect to, defaults to
                                  the pod IP. You probably want to set "Host" in httpHeaders
                                  instead.
                                type: string
                              httpHeaders:
                                description: Custom headers to set in the request.
                                  HTTP allows repeated headers.
                                items:
                                  properties:
                                    name:
                                      description: The header field name. This will
                                        be canonicalized upon output, so case-variant
                                        names will be understood as the same header.
                                      type: string
                                    value:
                                      description: The header field value
                                      type: string
                                  type: object
                                type: array
                              path:
                                description: Path to access on the HTTP server.
                                type: string
                              port:
                                description: Name or number of the port to access
                                  on the container. Number must be in the range 1
                                  to 65535. Name must be an IANA_SVC_NAME.
                                maximum: 2147483647
                                minimum: -2147483648
                                x-kubernetes-int-or-string: true
                              protocol:
                                description: Protocol selects the wire protocol for
                                  the probe connection. Nil defaults to HTTP/1.1.
                                type: string
                              scheme:
                                description: Scheme to use for connecting to the host.
                                  Defaults to HTTP.
                                type: string
                            type: object
                          sleep:
                            description: Sleep represents a duration that the container
                              should sleep.
                            properties:
                              seconds:
                                description: Seconds is the number of seconds to sleep.
                                format: int64
                                type: integer
                            type: object
                          tcpSocket:
                            description: Deprecated. TCPSocket is NOT supported as
                              a LifecycleHandler and kept for backward compatibility.
                              There is no validation of this field and lifecycle hooks
                              will fail at runtime when it is specified.
                            properties:
                              host:
                                description: 'Optional: Host name to connect to, defaults
                                  to the pod IP.'
                                type: string
                              port:
                                description: Number or name of the port to access
                                  on the container. Number must be in the range 1
                                  to 65535. Name must be an IANA_SVC_NAME.
                                maximum: 2147483647
                                minimum: -2147483648
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      stopSignal:
                        description: StopSignal defines which signal will be sent
                          to a container when it is being stopped. If not specified,
                          the default is defined by the container runtime in use.
                          StopSignal can only be set for Pods with a non-empty .spec.os.name
                        type: string
                    type: object
                  livenessProbe:
                    description: 'Periodic probe of container liveness. Container
                      will be restarted if the probe fails. Cannot be updated. More
                      info: https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                    properties:
                      exec:
                        description: Exec specifies a command to execute in the container.
                        properties:
                          command:
                            description: Command is the command line to execute inside
                              the container, the working directory for the command  is
                              root ('/') in the container's filesystem. The command
                              is simply exec'd, it is not run inside a shell, so traditional
                              shell instructions ('|', etc) won't work. To use a shell,
                              you need to explicitly call out to that shell. Exit
                              status of 0 is treated as live/healthy and non-zero
                              is unhealthy.
                            items:
                              type: string
                            type: array
                        type: object
                      failureThreshold:
                        description: Minimum consecutive failures for the probe to
                          be considered failed after having succeeded. Defaults to
                          3. Minimum value is 1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      grpc:
                        description: GRPC specifies a GRPC HealthCheckRequest.
                        properties:
                          mode:
                            description: mode specifies the connection mode for the
                              gRPC health probe. Set to "TLS" to use TLS without certificate
                              verification. Set to "Plaintext" to use a plaintext
                              (insecure) connection explicitly. If not specified,
                              the probe uses a plaintext (insecure) connection.
                            type: string
                          port:
                            description: Port number of the gRPC service. Number must
                              be in the range 1 to 65535.
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          service:
                            description: |-
                              Service is the name of the service to place in the gRPC HealthCheckRequest (see https://github.com/grpc/grpc/blob/master/doc/health-checking.md).

                              If this is not specified, the default behavior is defined by gRPC.
                            type: string
                        type: object
                      httpGet:
                        description: HTTPGet specifies an HTTP GET request to perform.
                        properties:
                          host:
                            description: Host name to connect to, defaults to the
                              pod IP. You probably want to set "Host" in httpHeaders
                              instead.
                            type: string
                          httpHeaders:
                            description: Custom headers to set in the request. HTTP
                              allows repeated headers.
                            items:
                              properties:
                                name:
                                  description: The header field name. This will be
                                    canonicalized upon output, so case-variant names
                                    will be understood as the same header.
                                  type: string
                                value:
                                  description: The header field value
                                  type: string
                              type: object
                            type: array
                          path:
                            description: Path to access on the HTTP server.
                            type: string
                          port:
                            description: Name or number of the port to access on the
                              container. Number must be in the range 1 to 65535. Name
                              must be an IANA_SVC_NAME.
                            maximum: 2147483647
                            minimum: -2147483648
                            x-kubernetes-int-or-string: true
                          protocol:
                            description: Protocol selects the wire protocol for the
                              probe connection. Nil defaults to HTTP/1.1.
                            type: string
                          scheme:
                            description: Scheme to use for connecting to the host.
                              Defaults to HTTP.
                            type: string
                        type: object
                      initialDelaySeconds:
                        description: 'Number of seconds after the container has started
                          before liveness probes are initiated. More info: https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      periodSeconds:
                        description: How often (in seconds) to perform the probe.
                          Default to 10 seconds. Minimum value is 1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      successThreshold:
                        description: Minimum consecutive successes for the probe to
                          be considered successful after having failed. Defaults to
                          1. Must be 1 for liveness and startup. Minimum value is
                          1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      tcpSocket:
                        description: TCPSocket specifies a connection to a TCP port.
                        properties:
                          host:
                            description: 'Optional: Host name to connect to, defaults
                              to the pod IP.'
                            type: string
                          port:
                            description: Number or name of the port to access on the
                              container. Number must be in the range 1 to 65535. Name
                              must be an IANA_SVC_NAME.
                            maximum: 2147483647
                            minimum: -2147483648
                            x-kubernetes-int-or-string: true
                        type: object
                      terminationGracePeriodSeconds:
                        description: Optional duration in seconds the pod needs to
                          terminate gracefully upon probe failure. The grace period
                          is the duration in seconds after the processes running in
                          the pod are sent a termination signal and the time when
                          the processes are forcibly halted with a kill signal. Set
                          this value longer than the expected cleanup time for your
                          process. If this value is nil, the pod's terminationGracePeriodSeconds
                          will be used. Otherwise, this value overrides the value
                          provided by the pod spec. Value must be non-negative integer.
                          The value zero indicates stop immediately via the kill signal
                          (no opportunity to shut down). This is a beta field and
                          requires enabling ProbeTerminationGracePeriod feature gate.
                          Minimum value is 1. spec.terminationGracePeriodSeconds is
                          used if unset.
                        format: int64
                        type: integer
                      timeoutSeconds:
                        description: 'Number of seconds after which the probe times
                          out. Defaults to 1 second. Minimum value is 1. More info:
                          https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                    type: object
                  name:
                    description: Name is the container's name, a DNS label. It is
                      optional.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and hyphens, with
                        no hyphen at either end
                      rule: self == '' || self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                  ports:
                    description: List of ports to expose from the container. Not specifying
                      a port here DOES NOT prevent that port from being exposed. Any
                      port which is listening on the default "0.0.0.0" address inside
                      a container will be accessible from the network. Modifying this
                      array with strategic merge patch may corrupt the data. For more
                      information See https://github.com/kubernetes/kubernetes/issues/108255.
                      Cannot be updated.
                    items:
                      properties:
                        containerPort:
                          description: Number of port to expose on the pod's IP address.
                            This must be a valid port number, 0 < x < 65536.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        hostIP:
                          description: What host IP to bind the external port to.
                          type: string
                        hostPort:
                          description: Number of port to expose on the host. If specified,
                            this must be a valid port number, 0 < x < 65536. If HostNetwork
                            is specified, this must match ContainerPort. Most containers
                            do not need this.
                          format: int32
                          maximum: 2147483647
                          minimum: -2147483648
                          type: integer
                        name:
                          description: If specified, this must be an IANA_SVC_NAME
                            and unique within the pod. Each named port in a pod must
                            have a unique name. Name for the port that can be referred
                            to by services.
                          type: string
                        protocol:
                          description: Protocol for port. Must be UDP, TCP, or SCTP.
                            Defaults to "TCP".
                          type: string
                      required:
                      - containerPort
                      type: object
                    type: array
                  readinessProbe:
                    description: 'Periodic probe of container service readiness. Container
                      will be removed from service endpoints if the probe fails. Cannot
                      be updated. More info: https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                    properties:
                      exec:
                        description: Exec specifies a command to execute in the container.
                        properties:
                          command:
                            description: Command is the command line to execute inside
                              the container, the working directory for the command  is
                              root ('/') in the container's filesystem. The command
                              is simply exec'd, it is not run inside a shell, so traditional
                              shell instructions ('|', etc) won't work. To use a shell,
                              you need to explicitly call out to that shell. Exit
                              status of 0 is treated as live/healthy and non-zero
                              is unhealthy.
                            items:
                              type: string
                            type: array
                        type: object
                      failureThreshold:
                        description: Minimum consecutive failures for the probe to
                          be considered failed after having succeeded. Defaults to
                          3. Minimum value is 1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      grpc:
                        description: GRPC specifies a GRPC HealthCheckRequest.
                        properties:
                          mode:
                            description: mode specifies the connection mode for the
                              gRPC health probe. Set to "TLS" to use TLS without certificate
                              verification. Set to "Plaintext" to use a plaintext
                              (insecure) connection explicitly. If not specified,
                              the probe uses a plaintext (insecure) connection.
                            type: string
                          port:
                            description: Port number of the gRPC service. Number must
                              be in the range 1 to 65535.
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          service:
                            description: |-
                              Service is the name of the service to place in the gRPC HealthCheckRequest (see https://github.com/grpc/grpc/blob/master/doc/health-checking.md).

                              If this is not specified, the default behavior is defined by gRPC.
                            type: string
                        type: object
                      httpGet:
                        description: HTTPGet specifies an HTTP GET request to perform.
                        properties:
                          host:
                            description: Host name to connect to, defaults to the
                              pod IP. You probably want to set "Host" in httpHeaders
                              instead.
                            type: string
                          httpHeaders:
                            description: Custom headers to set in the request. HTTP
                              allows repeated headers.
                            items:
                              properties:
                                name:
                                  description: The header field name. This will be
                                    canonicalized upon output, so case-variant names
                                    will be understood as the same header.
                                  type: string
                                value:
                                  description: The header field value
                                  type: string
                              type: object
                            type: array
                          path:
                            description: Path to access on the HTTP server.
                            type: string
                          port:
                            description: Name or number of the port to access on the
                              container. Number must be in the range 1 to 65535. Name
                              must be an IANA_SVC_NAME.
                            maximum: 2147483647
                            minimum: -2147483648
                            x-kubernetes-int-or-string: true
                          protocol:
                            description: Protocol selects the wire protocol for the
                              probe connection. Nil defaults to HTTP/1.1.
                            type: string
                          scheme:
                            description: Scheme to use for connecting to the host.
                              Defaults to HTTP.
                            type: string
                        type: object
                      initialDelaySeconds:
                        description: 'Number of seconds after the container has started
                          before liveness probes are initiated. More info: https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      periodSeconds:
                        description: How often (in seconds) to perform the probe.
                          Default to 10 seconds. Minimum value is 1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      successThreshold:
                        description: Minimum consecutive successes for the probe to
                          be considered successful after having failed. Defaults to
                          1. Must be 1 for liveness and startup. Minimum value is
                          1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      tcpSocket:
                        description: TCPSocket specifies a connection to a TCP port.
                        properties:
                          host:
                            description: 'Optional: Host name to connect to, defaults
                              to the pod IP.'
                            type: string
                          port:
                            description: Number or name of the port to access on the
                              container. Number must be in the range 1 to 65535. Name
                              must be an IANA_SVC_NAME.
                            maximum: 2147483647
                            minimum: -2147483648
                            x-kubernetes-int-or-string: true
                        type: object
                      terminationGracePeriodSeconds:
                        description: Optional duration in seconds the pod needs to
                          terminate gracefully upon probe failure. The grace period
                          is the duration in seconds after the processes running in
                          the pod are sent a termination signal and the time when
                          the processes are forcibly halted with a kill signal. Set
                          this value longer than the expected cleanup time for your
                          process. If this value is nil, the pod's terminationGracePeriodSeconds
                          will be used. Otherwise, this value overrides the value
                          provided by the pod spec. Value must be non-negative integer.
                          The value zero indicates stop immediately via the kill signal
                          (no opportunity to shut down). This is a beta field and
                          requires enabling ProbeTerminationGracePeriod feature gate.
                          Minimum value is 1. spec.terminationGracePeriodSeconds is
                          used if unset.
                        format: int64
                        type: integer
                      timeoutSeconds:
                        description: 'Number of seconds after which the probe times
                          out. Defaults to 1 second. Minimum value is 1. More info:
                          https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                    type: object
                  resizePolicy:
                    description: Resources resize policy for the container. This field
                      cannot be set on ephemeral containers.
                    items:
                      properties:
                        resourceName:
                          description: 'Name of the resource to which this resource
                            resize policy applies. Supported values: cpu, memory.'
                          type: string
                        restartPolicy:
                          description: Restart policy to apply when specified resource
                            is resized. If not specified, it defaults to NotRequired.
                          type: string
                      type: object
                    type: array
                  resources:
                    description: 'Compute Resources required by this container. Cannot
                      be updated. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims, that are used by this container.

                          This field depends on the DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          properties:
                            name:
                              description: Name must match the name of one entry in
                                pod.spec.resourceClaims of the Pod where this field
                                is used. It makes that resource available inside a
                                container.
                              type: string
                            request:
                              description: Request is the name chosen for a request
                                in the referenced claim. If empty, everything from
                                the claim is made available, otherwise only the result
                                of this request.
                              type: string
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: 'Limits describes the maximum amount of compute
                          resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                        type: object
                      requests:
                        additionalProperties:
                          maxItems: 0
                          maxProperties: 0
                          minItems: 1
                          minProperties: 1
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d\d?)?$
                          x-kubernetes-preserve-unknown-fields: true
                        description: 'Requests describes the minimum amount of compute
                          resources required. If Requests is omitted for a container,
                          it defaults to Limits if that is explicitly specified, otherwise
                          to an implementation-defined value. Requests cannot exceed
                          Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                        type: object
                    type: object
                  restartPolicy:
                    description: 'RestartPolicy defines the restart behavior of individual
                      containers in a pod. This overrides the pod-level restart policy.
                      When this field is not specified, the restart behavior is defined
                      by the Pod''s restart policy and the container type. Additionally,
                      setting the RestartPolicy as "Always" for the init container
                      will have the following effect: this init container will be
                      continually restarted on exit until all regular containers have
                      terminated. Once all regular containers have completed, all
                      init containers with restartPolicy "Always" will be shut down.
                      This lifecycle differs from normal init containers and is often
                      referred to as a "sidecar" container. Although this init container
                      still starts in the init container sequence, it does not wait
                      for the container to complete before proceeding to the next
                      init container. Instead, the next init container starts immediately
                      after this init container is started, or after any startupProbe
                      has successfully completed.'
                    type: string
                  restartPolicyRules:
                    description: 'Represents a list of rules to be checked to determine
                      if the container should be restarted on exit. The rules are
                      evaluated in order. Once a rule matches a container exit condition,
                      the remaining rules are ignored. If no rule matches the container
                      exit condition, the Container-level restart policy determines
                      the whether the container is restarted or not. Constraints on
                      the rules: - At most 20 rules are allowed. - Rules can have
                      the same action. - Identical rules are not forbidden in validations.
                      When rules are specified, container MUST set RestartPolicy explicitly
                      even it if matches the Pod''s RestartPolicy.'
                    items:
                      properties:
                        action:
                          description: Specifies the action taken on a container exit
                            if the requirements are satisfied. The only possible value
                            is "Restart" to restart the container.
                          type: string
                        exitCodes:
                          description: Represents the exit codes to check on container
                            exits.
                          properties:
                            operator:
                              description: |-
                                Represents the relationship between the container exit code(s) and the specified values. Possible values are: - In: the requirement is satisfied if the container exit code is in the
                                  set of specified values.
                                - NotIn: the requirement is satisfied if the container exit code is
                                  not in the set of specified values.
                              type: string
                            values:
                              description: Specifies the set of values to check for
                                container exit codes. At most 255 elements are allowed.
                              items:
                                format: int32
                                maximum: 2147483647
                                minimum: -2147483648
                                type: integer
                              type: array
                          type: object
                      type: object
                    type: array
                  securityContext:
                    description: 'SecurityContext defines the security options the
                      container should be run with. If set, the fields of SecurityContext
                      override the equivalent fields of PodSecurityContext. More info:
                      https://kubernetes.io/docs/tasks/configure-pod-container/security-context/'
                    properties:
                      allowPrivilegeEscalation:
                        description: 'AllowPrivilegeEscalation controls whether a
                          process can gain more privileges than its parent process.
                          This bool directly controls if the no_new_privs flag will
                          be set on the container process. AllowPrivilegeEscalation
                          is true always when the container is: 1) run as Privileged
                          2) has CAP_SYS_ADMIN Note that this field cannot be set
                          when spec.os.name is windows.'
                        type: boolean
                      appArmorProfile:
                        description: appArmorProfile is the AppArmor options to use
                          by this container. If set, this profile overrides the pod's
                          appArmorProfile. Note that this field cannot be set when
                          spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: localhostProfile indicates a profile loaded
                              on the node that should be used. The profile must be
                              preconfigured on the node to work. Must match the loaded
                              name of the profile. Must be set if and only if type
                              is "Localhost".
                            type: string
                          type:
                            description: |-
                              type indicates which kind of AppArmor profile will be applied. Valid options are:
                                Localhost - a profile pre-loaded on the node.
                                RuntimeDefault - the container runtime's default profile.
                                Unconfined - no AppArmor enforcement.
                            type: string
                        type: object
                      capabilities:
                        description: The capabilities to add/drop when running containers.
                          Defaults to the default set of capabilities granted by the
                          container runtime. Note that this field cannot be set when
                          spec.os.name is windows.
                        properties:
                          add:
                            description: Added capabilities
                            items:
                              type: string
                            type: array
                          drop:
                            description: Removed capabilities
                            items:
                              type: string
                            type: array
                        type: object
                      privileged:
                        description: Run container in privileged mode. Processes in
                          privileged containers are essentially equivalent to root
                          on the host. Defaults to false. Note that this field cannot
                          be set when spec.os.name is windows.
                        type: boolean
                      procMount:
                        description: procMount denotes the type of proc mount to use
                          for the containers. The default value is Default which uses
                          the container runtime defaults for readonly paths and masked
                          paths. Note that this field cannot be set when spec.os.name
                          is windows.
                        type: string
                      readOnlyRootFilesystem:
                        description: Whether this container has a read-only root filesystem.
                          Default is false. Note that this field cannot be set when
                          spec.os.name is windows.
                        type: boolean
                      runAsGroup:
                        description: The GID to run the entrypoint of the container
                          process. Uses runtime default if unset. May also be set
                          in PodSecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext
                          takes precedence. Note that this field cannot be set when
                          spec.os.name is windows.
                        format: int64
                        type: integer
                      runAsNonRoot:
                        description: Indicates that the container must run as a non-root
                          user. If true, the Kubelet will validate the image at runtime
                          to ensure that it does not run as UID 0 (root) and fail
                          to start the container if it does. If unset or false, no
                          such validation will be performed. May also be set in PodSecurityContext.  If
                          set in both SecurityContext and PodSecurityContext, the
                          value specified in SecurityContext takes precedence.
                        type: boolean
                      runAsUser:
                        description: The UID to run the entrypoint of the container
                          process. Defaults to user specified in image metadata if
                          unspecified. May also be set in PodSecurityContext.  If
                          set in both SecurityContext and PodSecurityContext, the
                          value specified in SecurityContext takes precedence. Note
                          that this field cannot be set when spec.os.name is windows.
                        format: int64
                        type: integer
                      seLinuxOptions:
                        description: The SELinux context to be applied to the container.
                          If unspecified, the container runtime will allocate a random
                          SELinux context for each container.  May also be set in
                          PodSecurityContext.  If set in both SecurityContext and
                          PodSecurityContext, the value specified in SecurityContext
                          takes precedence. Note that this field cannot be set when
                          spec.os.name is windows.
                        properties:
                          level:
                            description: Level is SELinux level label that applies
                              to the container.
                            type: string
                          role:
                            description: Role is a SELinux role label that applies
                              to the container.
                            type: string
                          type:
                            description: Type is a SELinux type label that applies
                              to the container.
                            type: string
                          user:
                            description: User is a SELinux user label that applies
                              to the container.
                            type: string
                        type: object
                      seccompProfile:
                        description: The seccomp options to use by this container.
                          If seccomp options are provided at both the pod & container
                          level, the container options override the pod options. Note
                          that this field cannot be set when spec.os.name is windows.
                        properties:
                          localhostProfile:
                            description: localhostProfile indicates a profile defined
                              in a file on the node should be used. The profile must
                              be preconfigured on the node to work. Must be a descending
                              path, relative to the kubelet's configured seccomp profile
                              location. Must be set if type is "Localhost". Must NOT
                              be set for any other type.
                            type: string
                          type:
                            description: |-
                              type indicates which kind of seccomp profile will be applied. Valid options are:

                              Localhost - a profile defined in a file on the node should be used. RuntimeDefault - the container runtime default profile should be used. Unconfined - no profile should be applied.
                            type: string
                        type: object
                      windowsOptions:
                        description: The Windows specific settings applied to all
                          containers. If unspecified, the options from the PodSecurityContext
                          will be used. If set in both SecurityContext and PodSecurityContext,
                          the value specified in SecurityContext takes precedence.
                          Note that this field cannot be set when spec.os.name is
                          linux.
                        properties:
                          gmsaCredentialSpec:
                            description: GMSACredentialSpec is where the GMSA admission
                              webhook (https://github.com/kubernetes-sigs/windows-gmsa)
                              inlines the contents of the GMSA credential spec named
                              by the GMSACredentialSpecName field.
                            type: string
                          gmsaCredentialSpecName:
                            description: GMSACredentialSpecName is the name of the
                              GMSA credential spec to use.
                            type: string
                          hostProcess:
                            description: HostProcess determines if a container should
                              be run as a 'Host Process' container. All of a Pod's
                              containers must have the same effective HostProcess
                              value (it is not allowed to have a mix of HostProcess
                              containers and non-HostProcess containers). In addition,
                              if HostProcess is true then HostNetwork must also be
                              set to true.
                            type: boolean
                          runAsUserName:
                            description: The UserName in Windows to run the entrypoint
                              of the container process. Defaults to the user specified
                              in image metadata if unspecified. May also be set in
                              PodSecurityContext. If set in both SecurityContext and
                              PodSecurityContext, the value specified in SecurityContext
                              takes precedence.
                            type: string
                        type: object
                    type: object
                  startupProbe:
                    description: 'StartupProbe indicates that the Pod has successfully
                      initialized. If specified, no other probes are executed until
                      this completes successfully. If this probe fails, the Pod will
                      be restarted, just as if the livenessProbe failed. This can
                      be used to provide different probe parameters at the beginning
                      of a Pod''s lifecycle, when it might take a long time to load
                      data or warm a cache, than during steady-state operation. This
                      cannot be updated. More info: https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                    properties:
                      exec:
                        description: Exec specifies a command to execute in the container.
                        properties:
                          command:
                            description: Command is the command line to execute inside
                              the container, the working directory for the command  is
                              root ('/') in the container's filesystem. The command
                              is simply exec'd, it is not run inside a shell, so traditional
                              shell instructions ('|', etc) won't work. To use a shell,
                              you need to explicitly call out to that shell. Exit
                              status of 0 is treated as live/healthy and non-zero
                              is unhealthy.
                            items:
                              type: string
                            type: array
                        type: object
                      failureThreshold:
                        description: Minimum consecutive failures for the probe to
                          be considered failed after having succeeded. Defaults to
                          3. Minimum value is 1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      grpc:
                        description: GRPC specifies a GRPC HealthCheckRequest.
                        properties:
                          mode:
                            description: mode specifies the connection mode for the
                              gRPC health probe. Set to "TLS" to use TLS without certificate
                              verification. Set to "Plaintext" to use a plaintext
                              (insecure) connection explicitly. If not specified,
                              the probe uses a plaintext (insecure) connection.
                            type: string
                          port:
                            description: Port number of the gRPC service. Number must
                              be in the range 1 to 65535.
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          service:
                            description: |-
                              Service is the name of the service to place in the gRPC HealthCheckRequest (see https://github.com/grpc/grpc/blob/master/doc/health-checking.md).

                              If this is not specified, the default behavior is defined by gRPC.
                            type: string
                        type: object
                      httpGet:
                        description: HTTPGet specifies an HTTP GET request to perform.
                        properties:
                          host:
                            description: Host name to connect to, defaults to the
                              pod IP. You probably want to set "Host" in httpHeaders
                              instead.
                            type: string
                          httpHeaders:
                            description: Custom headers to set in the request. HTTP
                              allows repeated headers.
                            items:
                              properties:
                                name:
                                  description: The header field name. This will be
                                    canonicalized upon output, so case-variant names
                                    will be understood as the same header.
                                  type: string
                                value:
                                  description: The header field value
                                  type: string
                              type: object
                            type: array
                          path:
                            description: Path to access on the HTTP server.
                            type: string
                          port:
                            description: Name or number of the port to access on the
                              container. Number must be in the range 1 to 65535. Name
                              must be an IANA_SVC_NAME.
                            maximum: 2147483647
                            minimum: -2147483648
                            x-kubernetes-int-or-string: true
                          protocol:
                            description: Protocol selects the wire protocol for the
                              probe connection. Nil defaults to HTTP/1.1.
                            type: string
                          scheme:
                            description: Scheme to use for connecting to the host.
                              Defaults to HTTP.
                            type: string
                        type: object
                      initialDelaySeconds:
                        description: 'Number of seconds after the container has started
                          before liveness probes are initiated. More info: https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      periodSeconds:
                        description: How often (in seconds) to perform the probe.
                          Default to 10 seconds. Minimum value is 1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      successThreshold:
                        description: Minimum consecutive successes for the probe to
                          be considered successful after having failed. Defaults to
                          1. Must be 1 for liveness and startup. Minimum value is
                          1.
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      tcpSocket:
                        description: TCPSocket specifies a connection to a TCP port.
                        properties:
                          host:
                            description: 'Optional: Host name to connect to, defaults
                              to the pod IP.'
                            type: string
                          port:
                            description: Number or name of the port to access on the
                              container. Number must be in the range 1 to 65535. Name
                              must be an IANA_SVC_NAME.
                            maximum: 2147483647
                            minimum: -2147483648
                            x-kubernetes-int-or-string: true
                        type: object
                      terminationGracePeriodSeconds:
                        description: Optional duration in seconds the pod needs to
                          terminate gracefully upon probe failure. The grace period
                          is the duration in seconds after the processes running in
                          the pod are sent a termination signal and the time when
                          the processes are forcibly halted with a kill signal. Set
                          this value longer than the expected cleanup time for your
                          process. If this value is nil, the pod's terminationGracePeriodSeconds
                          will be used. Otherwise, this value overrides the value
                          provided by the pod spec. Value must be non-negative integer.
                          The value zero indicates stop immediately via the kill signal
                          (no opportunity to shut down). This is a beta field and
                          requires enabling ProbeTerminationGracePeriod feature gate.
                          Minimum value is 1. spec.terminationGracePeriodSeconds is
                          used if unset.
                        format: int64
                        type: integer
                      timeoutSeconds:
                        description: 'Number of seconds after which the probe times
                          out. Defaults to 1 second. Minimum value is 1. More info:
                          https://kubernetes.io/docs/concepts/workloads/pods/pod-lifecycle#container-probes'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                    type: object
                  stdin:
                    description: Whether this container should allocate a buffer for
                      stdin in the container runtime. If this is not set, reads from
                      stdin in the container will always result in EOF. Default is
                      false.
                    type: boolean
                  stdinOnce:
                    description: Whether the container runtime should close the stdin
                      channel after it has been opened by a single attach. When stdin
                      is true the stdin stream will remain open across multiple attach
                      sessions. If stdinOnce is set to true, stdin is opened on container
                      start, is empty until the first client attaches to stdin, and
                      then remains open and accepts data until the client disconnects,
                      at which time stdin is closed and remains closed until the container
                      is restarted. If this flag is false, a container processes that
                      reads from stdin will never receive an EOF. Default is false
                    type: boolean
                  terminationMessagePath:
                    description: 'Optional: Path at which the file to which the container''s
                      termination message will be written is mounted into the container''s
                      filesystem. Message written is intended to be brief final status,
                      such as an assertion failure message. Will be truncated by the
                      node if greater than 4096 bytes. The total message length across
                      all containers will be limited to 12kb. Defaults to /dev/termination-log.
                      Cannot be updated.'
                    type: string
                  terminationMessagePolicy:
                    description: Indicate how the termination message should be populated.
                      File will use the contents of terminationMessagePath to populate
                      the container status message on both success and failure. FallbackToLogsOnError
                      will use the last chunk of container log output if the termination
                      message file is empty and the container exited with an error.
                      The log output is limited to 2048 bytes or 80 lines, whichever
                      is smaller. Defaults to File. Cannot be updated.
                    type: string
                  tty:
                    description: Whether this container should allocate a TTY for
                      itself, also requires 'stdin' to be true. Default is false.
                    type: boolean
                  volumeDevices:
                    description: volumeDevices is the list of block devices to be
                      used by the container.
                    items:
                      properties:
                        devicePath:
                          description: devicePath is the path inside of the container
                            that the device will be mapped to.
                          type: string
                        name:
                          description: name must match the name of a persistentVolumeClaim
                            in the pod
                          type: string
                      type: object
                    type: array
                  volumeMounts:
                    description: Pod volumes to mount into the container's filesystem.
                      Cannot be updated.
                    items:
                      properties:
                        bindMountOptions:
                          description: bindMountOptions is the list of additional
                            bind mount options to apply when mounting this volume
                            into the container. Allowed values are noexec, nodev,
                            and nosuid. These are Linux mount options and have no
                            effect on Windows nodes. This field is not supported with
                            image volumes. This is an alpha field and requires enabling
                            the VolumeBindMountOptions feature gate.
                          items:
                            type: string
                          type: array
                        mountPath:
                          description: Path within the container at which the volume
                            should be mounted.
                          type: string
                        mountPropagation:
                          description: mountPropagation determines how mounts are
                            propagated from the host to container and the other way
                            around. When not set, MountPropagationNone is used. This
                            field is beta in 1.10. When RecursiveReadOnly is set to
                            IfPossible or to Enabled, MountPropagation must be None
                            or unspecified (which defaults to None).
                          type: string
                        name:
                          description: This must match the Name of a Volume.
                          type: string
                        readOnly:
                          description: Mounted read-only if true, read-write otherwise
                            (false or unspecified). Defaults to false.
                          type: boolean
                        recursiveReadOnly:
                          description: |-
                            RecursiveReadOnly specifies whether read-only mounts should be handled recursively.

                            If ReadOnly is false, this field has no meaning and must be unspecified.

                            If ReadOnly is true, and this field is set to Disabled, the mount is not made recursively read-only.  If this field is set to IfPossible, the mount is made recursively read-only, if it is supported by the container runtime.  If this field is set to Enabled, the mount is made recursively read-only if it is supported by the container runtime, otherwise the pod will not be started and an error will be generated to indicate the reason.

                            If this field is set to IfPossible or Enabled, MountPropagation must be set to None (or be unspecified, which defaults to None).

                            If this field is not specified, it is treated as an equivalent of Disabled.
                          type: string
                        subPath:
                          description: Path within the volume from which the container's
                            volume should be mounted. Defaults to "" (volume's root).
                          type: string
                        subPathExpr:
                          description: Expanded path within the volume from which
                            the container's volume should be mounted. Behaves similarly
                            to SubPath but environment variable references $(VAR_NAME)
                            are expanded using the container's environment. Defaults
                            to "" (volume's root). SubPathExpr and SubPath are mutually
                            exclusive.
                          type: string
                      type: object
                    type: array
                  workingDir:
                    description: Container's working directory. If not specified,
                      the container runtime's default will be used, which might be
                      configured in the container image. Cannot be updated.
                    type: string
                required:
                - image
                type: object
            required:
            - owner
            type: object
            x-kubernetes-validations:
            - fieldPath: .services
              message: 'list at least one, such as {name: ssh, port: 22, protocol:
                TCP}'
              rule: (has(self.services) && size(self.services) > 0) || (has(self.localTarget)
                && size(self.localTarget) > 0)
            - fieldPath: .localTarget
              message: cannot be combined with services; list it there as a TCP service
                named default
              rule: '!(has(self.services) && size(self.services) > 0) || !(has(self.localTarget)
                && size(self.localTarget) > 0)'
            - fieldPath: .alias
              message: cannot be changed; delete the RDEAgent and create it again
              rule: '(has(self.alias) ? self.alias : '''') == (has(oldSelf.alias)
                ? oldSelf.alias : '''')'
            - fieldPath: .storage
              message: each volume needs a mountPath
              rule: '!has(self.storage) || has(self.podTemplate) || self.storage.all(a,
                has(a.mountPath) && a.mountPath != '''')'
            - fieldPath: .setup
              message: needs a workloadContainer
              rule: '!has(self.setup) || has(self.workloadContainer)'
            - fieldPath: .build
              message: needs a workloadContainer
              rule: '!has(self.build) || has(self.workloadContainer)'
          status:
            description: Status says where the services are and whether they can be
              reached.
            properties:
              addresses:
                description: |-
                  Addresses shows the addresses of the first few services on one line. Programs should read
                  services instead.
                type: string
              agent:
                description: Agent describes the agent that serves the workload, if
                  one is connected.
                properties:
                  address:
                    description: Address is the agent's network address, as the gateway
                      sees it.
                    type: string
                  gateway:
                    description: Gateway names the gateway that holds the tunnel.
                    type: string
                  host:
                    description: Host is the host name of the agent's machine, as
                      the agent reports it.
                    type: string
                  transport:
                    description: Transport is the tunnel's protocol, websocket or
                      quic.
                    type: string
                  version:
                    description: Version is the agent's version, as the agent reports
                      it.
                    type: string
                type: object
              conditions:
                description: Conditions say which parts of the workload work, and
                  why the others do not.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that this
                  status describes.
                format: int64
                type: integer
              observedRebuild:
                description: |-
                  ObservedRebuild is the value of the annotation frp.byai.io/rebuild that this status describes.
                  A rebuild need not change metadata.generation, so a client that waits for one compares this too.
                type: string
              phase:
                description: |-
                  Phase summarizes the conditions. It is Pending, Ready, Offline, Sleeping, Waking, Suspended
                  or Failed.
                type: string
              ports:
                description: Ports are those on which the workload listens beyond
                  its services, if spec.autoPorts is set.
                items:
                  description: PortStatus is a port that the agent has found, and
                    where the owner reaches it.
                  properties:
                    httpsUrl:
                      description: HTTPSURL is its address over TLS.
                      type: string
                    label:
                      description: Label is the port's name in devcontainer.json,
                        or that of the program that listens.
                      type: string
                    port:
                      description: Port is the port in the workload.
                      format: int32
                      type: integer
                    url:
                      description: URL is the port's address.
                      type: string
                  required:
                  - port
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              services:
                description: Services gives each service's address.
                items:
                  description: ServiceStatus is where users reach one service.
                  properties:
                    address:
                      description: Address is the host and port of a public TCP or
                        UDP service, as host:port.
                      type: string
                    httpsUrl:
                      description: HTTPSURL is the address of an HTTP service over
                        TLS.
                      type: string
                    id:
                      description: ID is the service's identity, user-{owner}-{name}-{service}.
                      type: string
                    name:
                      description: Name is the service's name in the spec.
                      type: string
                    port:
                      description: Port is the gateway's port for a public TCP or
                        UDP service.
                      format: int32
                      type: integer
                    state:
                      description: |-
                        State is what the agent finds at the service's port: Listening, NotListening or
                        PortNotAllowed. It is NeedsSSHFlag for an SSH service whose agent runs without --ssh, and
                        AgentTooOld for a UDP service whose agent does not know UDP. It is not set while the state is unknown.
                      type: string
                    udp:
                      description: UDP is true if port is a UDP port.
                      type: boolean
                    url:
                      description: URL is the address of an HTTP service.
                      type: string
                  required:
                  - id
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              sleepsAt:
                description: SleepsAt is the time at which an idle workload will sleep,
                  unless it is used before then.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
