apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: corerecords.frp.byai.io
spec:
  group: frp.byai.io
  names: {kind: CoreRecord, listKind: CoreRecordList, plural: corerecords, singular: corerecord}
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Store, type: string, jsonPath: .spec.store}
        - {name: Key, type: string, jsonPath: .spec.key}
        - {name: Queue, type: string, jsonPath: .spec.work.queue}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: CoreRecord is one record of Core's data store. Only Warren writes these.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [store, key]
              properties:
                store: {type: string}
                key: {type: string}
                value: {type: string, format: byte}
                work:
                  description: Work is present while the record is in a queue.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspacetemplates.frp.byai.io
spec:
  group: frp.byai.io
  names: {kind: WorkspaceTemplate, listKind: WorkspaceTemplateList, plural: workspacetemplates, singular: workspacetemplate}
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Accepted, type: boolean, jsonPath: .status.accepted}
        - {name: Message, type: string, jsonPath: .status.message}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: WorkspaceTemplate is what users make workspaces from. Its status says whether Warren accepts it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [workload]
              properties:
                description: {type: string}
                parameters:
                  description: Parameters are what users may choose, each with a name, a type and bounds.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                workload:
                  description: Workload is an RDEAgent's spec without an owner. Any value in it may use ${{ PARAMETER }}.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                sharing:
                  description: Sharing is what the owner of a workspace may do with its ports.
                  type: object
                  properties:
                    maxAccess: {description: The default is shared., type: string, enum: [owner, shared, authenticated, public]}
                    extraPorts: {description: The default is 5., type: integer, minimum: 0, maximum: 32}
                ide: {description: IDE adds a browser IDE to the workload., type: boolean}
                ideImage: {description: IDEImage is a copy of code-server's image to take the IDE from., type: string}
                allow:
                  description: Allow is what users and their repositories may ask for. The default is nothing.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                accepted: {type: boolean}
                message: {type: string}
                observedGeneration: {type: integer, format: int64}
