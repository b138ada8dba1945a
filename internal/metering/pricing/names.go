package pricing

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// listing is a model's entry in the table.
type listing struct {
	provider *provider
	model    *model
	// isResold is true if model belongs to one of provider's fallbacks, whose variants do not apply.
	isResold bool
}

type namePatterns struct{ compactDate, dateSuffix, bedrockID *regexp.Regexp }

var getPatterns = sync.OnceValue(func() namePatterns {
	return namePatterns{
		compactDate: regexp.MustCompile(`-(20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(-|:|$)`),
		dateSuffix:  regexp.MustCompile(`[-@]20\d\d-?\d\d-?\d\d$`),
		bedrockID:   regexp.MustCompile(`^(arn:aws[a-z-]*:bedrock:.*/)?([a-z-]+\.)?[a-z]+(21)?\.[a-z][^/]*$`),
	}
})

// normalizeName removes the parts of a model name that do not affect its price.
func normalizeName(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	// Claude Code appends the size of the context window.
	name = strings.TrimSuffix(name, "[1m]")
	// These prefixes name a router that passes the provider's price through, or Google's resource collection.
	for _, prefix := range []string{"litellm/", "litellm:", "gateway/", "models/"} {
		name = strings.TrimPrefix(name, prefix)
	}
	return name
}

// splitProvider splits a name such as anthropic/claude-opus-5 or openai:gpt-5. providerName is "" if there is no separator.
func splitProvider(name string) (providerName, modelName string) {
	index := strings.IndexAny(name, "/:")
	if index < 0 {
		return "", name
	}
	return name[:index], strings.TrimPrefix(name[index+1:], "models/")
}

// findListing returns the entry for a normalized name, or nil. A model under an unknown provider is
// not found, because the same model has another price, or none, on another host.
func (t *table) findListing(name string) *listing {
	providerName, modelName := splitProvider(name)
	if found := t.findInProvider(t.findProvider(providerName), modelName); found != nil {
		return found
	}
	switch {
	case strings.HasPrefix(name, "ft:"):
		return t.findInProvider(t.findProvider("openai"), name)
	case strings.HasPrefix(name, "claude") && strings.Contains(name, "@"):
		return t.findInProvider(t.findProvider("vertex"), name)
	case strings.HasPrefix(name, "accounts/"), strings.HasPrefix(name, "@cf/"), providerName == "":
		for _, candidate := range t.Providers {
			if candidate.ModelMatch.matchesName(name) && !isBedrockID(name, candidate) {
				return t.findInProvider(candidate, name)
			}
		}
	}
	if match := getPatterns().bedrockID.FindStringSubmatch(name); match != nil {
		return t.findInProvider(t.findProvider("aws"), strings.TrimPrefix(name, match[1]))
	}
	return nil
}

// isBedrockID reports whether name, which implies candidate, is an id such as us.anthropic.claude-opus-5. Databricks' names have the same form.
func isBedrockID(name string, candidate *provider) bool {
	return candidate.ID != "databricks" && getPatterns().bedrockID.MatchString(name)
}

func (t *table) findProvider(name string) *provider {
	index := slices.IndexFunc(t.Providers, func(p *provider) bool { return p.ID == name })
	if index < 0 {
		index = slices.IndexFunc(t.Providers, func(p *provider) bool { return p.NameMatch.matchesName(name) })
	}
	if index < 0 {
		return nil
	}
	return t.Providers[index]
}

// findInProvider returns the first model that matches name, or else name with its date written as 2025-08-07. owner may be nil.
func (t *table) findInProvider(owner *provider, name string) *listing {
	if owner == nil {
		return nil
	}
	for _, spelling := range []string{name, getPatterns().compactDate.ReplaceAllString(name, "-$1-$2-$3$4")} {
		for i, id := range append([]string{owner.ID}, owner.Fallbacks...) {
			for _, candidate := range t.findProvider(id).getModels() {
				if candidate.Match.matchesName(spelling) {
					return &listing{provider: owner, model: candidate, isResold: i > 0}
				}
			}
		}
	}
	return nil
}

// listConfigKeys returns the keys under which the user's price for a normalized name may be, most specific first. found may be nil.
func listConfigKeys(name string, found *listing) []string {
	_, modelName := splitProvider(name)
	dateSuffix := getPatterns().dateSuffix
	keys := []string{name, dateSuffix.ReplaceAllString(name, ""), modelName, dateSuffix.ReplaceAllString(modelName, "")}
	if found != nil {
		id := strings.ToLower(found.model.ID)
		keys = append(keys, found.provider.ID+"/"+id, id)
	}
	return slices.Compact(keys)
}
