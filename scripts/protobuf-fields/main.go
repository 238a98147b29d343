// Protobuf-fields writes the table from which the embedded cluster reads protobuf bodies:
//
//	go run . API APIMACHINERY APIEXTENSIONS > ../../cluster/src/embedded/api/protobuf.json
//
// The arguments are the folders of the modules k8s.io/api, k8s.io/apimachinery and
// k8s.io/apiextensions-apiserver. It reads their Go types, because only those say which fields
// JSON inlines or leaves out. The table's format is described in protobuf.rs.
package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// served are the packages of the kinds that the embedded cluster serves.
var served = strings.Fields(`admissionregistration/v1 apiextensions/v1 apps/v1 authentication/v1
	authorization/v1 autoscaling/v1 autoscaling/v2
	batch/v1 coordination/v1 core/v1 discovery/v1 events/v1 networking/v1 node/v1
	policy/v1 rbac/v1 resource/v1 resource/v1alpha3 resource/v1beta1 resource/v1beta2 scheduling/v1
	storage/v1`)

// shapes are the types that are no messages, or that have a JSON form of their own.
var shapes = map[string]string{
	"string": "text", "types.UID": "text", "bool": "bool", "int32": "int", "int64": "int",
	"float64": "float", "meta/v1.Time": "time", "meta/v1.MicroTime": "micro-time",
	"resource.Quantity": "quantity", "intstr.IntOrString": "int-or-text",
	"runtime.RawExtension": "json", "meta/v1.FieldsV1": "json", "apiextensions/v1.JSON": "json",
}

// A declaration is a type with the names of the packages that its file imports.
type declaration struct {
	expr     ast.Expr
	home     string
	packages map[string]string
}

var (
	declared = map[string]declaration{}
	messages = map[string]map[string][2]string{}
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: protobuf-fields API APIMACHINERY APIEXTENSIONS")
	}
	groups, _ := filepath.Glob(filepath.Join(os.Args[1], "*/v[12]*"))
	for _, dir := range groups {
		read(dir)
	}
	read(filepath.Join(os.Args[2], "pkg/apis/meta/v1"))
	read(filepath.Join(os.Args[3], "pkg/apis/apiextensions/v1"))
	for name, it := range declared {
		if isKind(it.expr) && slices.Contains(served, it.home) || name == "meta/v1.DeleteOptions" {
			describe(name)
		}
	}
	lines := []string{}
	for name, fields := range messages {
		text, _ := json.Marshal(fields)
		lines = append(lines, fmt.Sprintf("%q:%s", name, text))
	}
	slices.Sort(lines)
	fmt.Printf("{\n%s\n}\n", strings.Join(lines, ",\n"))
}

// packageName is such as `core/v1` for an API's package, and else the last part of the path.
func packageName(dir string) string {
	if base := path.Base(dir); !strings.HasPrefix(base, "v1") && !strings.HasPrefix(base, "v2") {
		return base
	}
	return path.Base(path.Dir(dir)) + "/" + path.Base(dir)
}

func read(dir string) {
	files, _ := filepath.Glob(filepath.Join(dir, "*types*.go"))
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			log.Fatal(err)
		}
		packages := map[string]string{}
		for _, it := range file.Imports {
			imported := strings.Trim(it.Path.Value, `"`)
			alias := path.Base(imported)
			if it.Name != nil {
				alias = it.Name.Name
			}
			packages[alias] = packageName(imported)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if spec, ok := node.(*ast.TypeSpec); ok {
				home := packageName(dir)
				declared[home+"."+spec.Name.Name] = declaration{spec.Type, home, packages}
			}
			return true
		})
	}
}

func isKind(expr ast.Expr) bool {
	fields, ok := expr.(*ast.StructType)
	return ok && slices.ContainsFunc(fields.Fields.List, func(field *ast.Field) bool {
		embedded, ok := field.Type.(*ast.SelectorExpr)
		return ok && embedded.Sel.Name == "ObjectMeta"
	})
}

// describe gives the shape of a named type, and adds it to the messages if it is one.
func describe(name string) string {
	if shape, ok := shapes[name]; ok {
		return shape
	}
	it, ok := declared[name]
	if !ok {
		log.Fatalf("%s is unknown", name)
	}
	fields, ok := it.expr.(*ast.StructType)
	if !ok {
		return it.shape(it.expr)
	}
	if messages[name] == nil {
		messages[name] = map[string][2]string{}
		for _, field := range fields.Fields.List {
			it.addField(messages[name], field)
		}
	}
	return name
}

func (it declaration) addField(message map[string][2]string, field *ast.Field) {
	if field.Tag == nil {
		return
	}
	tag := reflect.StructTag(strings.Trim(field.Tag.Value, "`"))
	wire := strings.Split(tag.Get("protobuf"), ",")
	if len(wire) < 2 {
		return
	}
	key, options, _ := strings.Cut(tag.Get("json"), ",")
	if key == "" && len(field.Names) > 0 {
		key = field.Names[0].Name
	}
	shape := it.shape(field.Type)
	if _, isPointer := field.Type.(*ast.StarExpr); !isPointer && strings.Contains(options, "omitempty") &&
		slices.Contains([]string{"text", "int", "bool"}, shape) {
		shape = "?" + shape
	}
	message[wire[1]] = [2]string{key, shape}
}

func (it declaration) shape(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		return it.shape(expr.X)
	case *ast.MapType:
		return "{}" + it.shape(expr.Value)
	case *ast.ArrayType:
		if item, ok := expr.Elt.(*ast.Ident); ok && item.Name == "byte" {
			return "bytes"
		}
		return "[]" + it.shape(expr.Elt)
	case *ast.SelectorExpr:
		return describe(it.packages[fmt.Sprint(expr.X)] + "." + expr.Sel.Name)
	}
	if shape, ok := shapes[fmt.Sprint(expr)]; ok {
		return shape
	}
	return describe(it.home + "." + fmt.Sprint(expr))
}
