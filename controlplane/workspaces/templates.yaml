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
        ide: {description: Adds a browser IDE to the workload., type: boolean}
        ideImage: {description: A copy of code-server's image to take the IDE from., type: string, maxLength: 512}
        allow: {$ref: "#/components/schemas/Allow"}
    Allow:
      description: What users and their repositories may ask for. The default is nothing.
      type: object
      additionalProperties: false
      properties:
        repositories: {$ref: "#/components/schemas/Patterns"}
        images: {$ref: "#/components/schemas/Patterns"}
        builds: {description: "A repository's Dockerfile and features are built, from the allowed images.", type: boolean}
        resources:
          description: How far hostRequirements can raise the workload's limits and the size of its volume.
          type: object
          additionalProperties: false
          properties:
            cpu: {description: A quantity such as 4.}
            memory: {description: A quantity such as 16Gi.}
            storage: {description: A quantity such as 100Gi.}
        sidecars:
          description: How many other services of a Compose file run, and the limits of each.
          type: object
          additionalProperties: false
          properties:
            count: {type: integer, minimum: 0, maximum: 16}
            cpu: {description: A quantity such as 500m.}
            memory: {description: A quantity such as 1Gi.}
        volumeSize: {description: The size of each named volume. Without it they are left out.}
        privileges:
          type: object
          additionalProperties: false
          properties:
            privileged: {type: boolean}
            unconfined: {description: Seccomp may be turned off., type: boolean}
            capabilities: {type: array, maxItems: 64, items: {type: string, pattern: "^[A-Z_]{1,32}$"}}
            hostPaths: {type: array, maxItems: 16, items: {type: string, pattern: "^/", maxLength: 1024}}
    Patterns:
      description: A * at the end stands for any text, and elsewhere for text without a slash or colon.
      type: array
      maxItems: 64
      items: {type: string, minLength: 1, maxLength: 512}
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
