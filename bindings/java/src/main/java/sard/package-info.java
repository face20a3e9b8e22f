/**
 * Reads, checks, reshapes and runs ONNX models.
 *
 * <p>A {@link sard.Session} runs a model on {@link sard.Value}s. A {@link sard.Model} and its parts
 * are plain objects, which a {@link sard.Toolkit} checks, infers and rewrites. A {@link
 * sard.Registry} holds the schemas of ONNX's operators and of your own. Every refusal is a {@link
 * sard.SardException}. Nothing takes or returns null.
 */
package sard;
