package runtime

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
)

// Digest hashes a value's JSON. Digests are stored and a changed one restarts a
// pod, so it skips the empty fields that API libraries write in one version and
// omit in the next.
func Digest(value any) string {
	var plain any
	_ = json.Unmarshal(Encode(value), &plain) // It has just been encoded.
	sum := sha256.Sum256(Encode(Prune(plain, func(field any) bool {
		object, isObject := field.(map[string]any)
		return field == nil || isObject && len(object) == 0
	})))
	return hex.EncodeToString(sum[:12])
}

// Prune removes the fields to drop from decoded JSON, innermost first.
func Prune(value any, drop func(any) bool) any {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return drop(Prune(field, drop)) })
	case []any:
		for _, item := range value {
			Prune(item, drop)
		}
	}
	return value
}

// Encode returns the JSON of an API type or of decoded JSON. Neither can fail to Encode.
func Encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
