openapi: 3.0.3
info: {title: Workspaces, version: "2026-12-01"}
paths: {}
components:
  schemas:
    Properties:
      type: object
      additionalProperties: false
      required: [template]
      properties:
        template:
          description: A template of the same team and namespace.
          type: string
          pattern: "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"
        parameters:
          description: Values for the template's parameters.
          type: object
          maxProperties: 32
        rdeAgent:
          description: The RDEAgent that was made for it, whose status has its addresses.
          type: string
          readOnly: true
