package provider

import (
	"strings"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/internal/corepb"
)

// listOperations serves the contract's list of what can be done.
func (p *Provider) listOperations(*Request) (arm.Response, error) {
	all := []object{}
	for _, t := range p.catalog.Load().GetTypes() {
		verbs := []string{"read", "write", "delete"}
		for _, action := range t.GetActions() {
			verbs = append(verbs, action.GetName()+"/action")
		}
		for _, verb := range verbs {
			all = append(all, object{
				"name": p.Namespace + "/" + t.GetName() + "/" + verb, "isDataAction": false,
				"display": object{"provider": p.Namespace, "resource": t.GetName(), "operation": strings.TrimSuffix(verb, "/action")},
			})
		}
	}
	return arm.OK(object{"value": all}), nil
}

// getOpenAPI joins the documents of all types in one version, and adds their paths.
func (p *Provider) getOpenAPI(r *Request) (arm.Response, error) {
	d := document{version: r.Query.Version(), namespace: p.Namespace, paths: object{}, schemas: commonSchemas()}
	for _, t := range p.catalog.Load().types {
		if t.schemas[d.version] != nil {
			if err := d.add(t); err != nil {
				return arm.Response{}, err
			}
		}
	}
	d.path(inTeam+statusesPath+"{operation}", object{"get": endpointOf("operations_Status", nil, ref("OperationStatus"), "200")})
	d.path(inTeam+resultsPath+"{operation}", object{"get": endpointOf("operations_Result", nil, object{"type": "object"}, "200", "202", "204")})
	return arm.OK(object{
		"openapi": "3.0.3", "info": object{"title": p.Namespace, "version": d.version},
		"paths": d.paths, "security": []object{{"token": []string{}}},
		"components": object{"schemas": d.schemas, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
	}), nil
}

type document struct {
	version, namespace string
	paths, schemas     object
}

const schemasPath = "#/components/schemas/"

func ref(name string) object { return object{"$ref": schemasPath + name} }

func objectOf(properties object) object { return object{"type": "object", "properties": properties} }

func commonSchemas() object {
	text, timestamp := object{"type": "string"}, object{"type": "string", "format": "date-time"}
	return object{
		"Error":         objectOf(object{"code": text, "message": text, "target": text, "details": object{"type": "array", "items": ref("Error")}}),
		"ErrorResponse": objectOf(object{"error": ref("Error")}),
		"OperationStatus": objectOf(object{
			"id": text, "name": text, "status": text, "startTime": timestamp, "endTime": timestamp, "percentComplete": object{"type": "integer"},
			"properties": objectOf(object{"message": text, "lastFault": text}), "error": ref("Error"),
		}),
	}
}

func (d document) add(t *resourceType) error {
	// Each type's schemas get its name as a prefix, and so do their references.
	name := t.GetName()
	own, err := decodeObject([]byte(strings.ReplaceAll(string(encode(t.schemas[d.version])), `"$ref":"`+schemasPath, `"$ref":"`+schemasPath+name+".")))
	if err != nil {
		return err
	}
	for schema, value := range own {
		d.schemas[name+"."+schema] = value
	}
	readOnlyText := object{"type": "string", "readOnly": true}
	merge(own[propertiesSchema].(object), object{"properties": object{"provisioningState": readOnlyText}})
	resource := ref(name)
	d.schemas[name] = objectOf(object{
		"id": readOnlyText, "name": readOnlyText, "type": readOnlyText, "etag": readOnlyText, "systemData": object{"type": "object", "readOnly": true},
		"location": object{"type": "string"}, "tags": object{"type": "object", "additionalProperties": object{"type": "string"}},
		"properties": ref(name + "." + propertiesSchema),
	})
	page := objectOf(object{"value": object{"type": "array", "items": resource}, "nextLink": object{"type": "string"}})

	hasOperations := t.GetMode() != corepb.Mode_MODE_UNSPECIFIED
	d.path(inTeam+"/"+name, object{"get": endpointOf(name+"_ListByTeam", nil, page, "200")})
	d.path(inGroup+"/"+name, object{"get": endpointOf(name+"_List", nil, page, "200")})
	d.path(inGroup+"/"+name+"/{name}", object{
		"get":    endpointOf(name+"_Get", nil, resource, "200"),
		"head":   endpointOf(name+"_CheckExistence", nil, nil, "204"),
		"put":    longRunning(hasOperations, endpointOf(name+"_CreateOrUpdate", resource, resource, "200", "201")),
		"patch":  longRunning(hasOperations, endpointOf(name+"_Update", object{"type": "object"}, resource, "200", "202")),
		"delete": longRunning(hasOperations, endpointOf(name+"_Delete", nil, nil, "200", "202", "204")),
	})
	for _, action := range t.GetActions() {
		var input object
		if own[action.GetName()] != nil {
			input = ref(name + "." + action.GetName())
		}
		d.path(inGroup+"/"+name+"/{name}/"+action.GetName(), object{
			"post": longRunning(action.GetLongRunning(), endpointOf(name+"_"+action.GetName(), input, object{"type": "object"}, "200", "202", "204")),
		})
	}
	return nil
}

func (d document) path(pattern string, item object) {
	pattern = strings.Replace(pattern, "{provider}", d.namespace, 1)
	parameters := []object{{"name": "api-version", "in": "query", "required": true, "schema": object{"type": "string", "enum": []string{d.version}}}}
	for part := range strings.SplitSeq(pattern, "/") {
		if name := strings.Trim(part, "{}"); name != part {
			parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": object{"type": "string"}})
		}
	}
	item["parameters"], d.paths[pattern] = parameters, item
}

var statusTexts = map[string]string{"200": "Done", "201": "Created", "202": "Accepted: poll Azure-AsyncOperation or Location", "204": "Done, with nothing to say"}

func endpointOf(id string, in, out object, statuses ...string) object {
	content := func(schema object) object { return object{"application/json": object{"schema": schema}} }
	responses := object{"default": object{"description": "Refused", "content": content(ref("ErrorResponse"))}}
	for _, status := range statuses {
		response := object{"description": statusTexts[status]}
		responses[status] = response
		if out != nil && status < "202" {
			response["content"] = content(out)
		}
	}
	e := object{"operationId": id, "responses": responses}
	if in != nil {
		e["requestBody"] = object{"content": content(in)}
	}
	return e
}

func longRunning(is bool, e object) object {
	e["x-ms-long-running-operation"] = is
	return e
}
