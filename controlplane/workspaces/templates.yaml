openapi: 3.0.3
info: {title: Templates, version: "2026-12-01"}
paths: {}
components:
  schemas:
    Properties:
      type: object
      additionalProperties: false
      required: [workload]
      properties:
        description: {type: string, maxLength: 1024}
        parameters:
          type: array
          maxItems: 32
          items: {$ref: "#/components/schemas/Parameter"}
        workload:
          description: An RDEAgent's spec without an owner. Any value in it may use ${{ PARAMETER }}.
          type: object
        sharing:
          description: What the owner of a workspace may do with its ports.
          type: object
          additionalProperties: false
          properties:
            maxAccess: {description: The default is shared., type: string, enum: [owner, shared, authenticated, public]}
            extraPorts: {description: The default is 5., type: integer, minimum: 0, maximum: 32}
    Parameter:
      type: object
      additionalProperties: false
      required: [name, type]
      properties:
        name: {type: string, pattern: "^[a-zA-Z][a-zA-Z0-9_]{0,62}$"}
        type: {type: string, enum: [string, integer, number, boolean]}
        description: {type: string, maxLength: 1024}
        default: {description: Without one the parameter is required.}
        enum: {type: array, minItems: 1, maxItems: 100, items: {}}
        minimum: {type: number}
        maximum: {type: number}
        pattern: {description: A regular expression that all of the text must match., type: string, maxLength: 1024}
        maxLength: {description: The default is 256., type: integer, minimum: 1, maximum: 4096}
