// Runs a model through yalue/onnxruntime_go, with the library that ORT_LIB_PATH names.
// c_library.py describes its input and output.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	ort "github.com/yalue/onnxruntime_go"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](result T, err error) T {
	check(err)
	return result
}

func numbers[T int64 | float32](text string) []T {
	words := strings.Fields(text)
	result := make([]T, len(words))
	for i, word := range words {
		must(fmt.Sscan(word, &result[i]))
	}
	return result
}

func tensor(line string, kind ort.TensorElementDataType) ort.Value {
	shape, elements, _ := strings.Cut(line, ":")
	if kind == ort.TensorElementDataTypeInt64 {
		return must(ort.NewTensor(numbers[int64](shape), numbers[int64](elements)))
	}
	return must(ort.NewTensor(numbers[int64](shape), numbers[float32](elements)))
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: client MODEL THREADS RUNS")
	}
	model, threads, runs := os.Args[1], must(strconv.Atoi(os.Args[2])), must(strconv.Atoi(os.Args[3]))
	ort.SetSharedLibraryPath(os.Getenv("ORT_LIB_PATH"))
	check(ort.InitializeEnvironment())
	options := must(ort.NewSessionOptions())
	check(options.SetIntraOpNumThreads(threads))
	wanted, given, err := ort.GetInputOutputInfoWithOptions(model, options)
	check(err)

	lines := strings.Split(string(must(io.ReadAll(os.Stdin))), "\n")
	var names []string
	var inputs []ort.Value
	for i, input := range wanted {
		names = append(names, input.Name)
		inputs = append(inputs, tensor(lines[i], input.DataType))
	}
	session := must(ort.NewDynamicAdvancedSession(model, names, []string{given[0].Name}, options))
	// The first run allocates the output, and the others write into it.
	outputs := []ort.Value{nil}
	for i := 0; i < runs; i++ {
		check(session.Run(inputs, outputs))
	}
	result := outputs[0].(*ort.Tensor[float32])
	check(json.NewEncoder(os.Stdout).Encode([]any{result.GetShape(), result.GetData()}))
	check(session.Destroy())
	check(ort.DestroyEnvironment())
}
