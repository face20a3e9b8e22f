package sard;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharsetDecoder;
import java.nio.charset.StandardCharsets;

/**
 * Standard UTF-8. ONNX's strings may hold any bytes, so each byte that is not UTF-8 stands as a
 * lone surrogate from U+DC80 to U+DCFF, and becomes that byte again on the way back.
 */
final class Utf8 {
  private static final int ESCAPE = 0xDC00;

  private Utf8() {}

  static String decode(byte[] bytes) {
    String text = new String(bytes, StandardCharsets.UTF_8);
    if (text.indexOf('\uFFFD') < 0) {
      return text;
    }
    ByteBuffer in = ByteBuffer.wrap(bytes);
    CharBuffer out = CharBuffer.allocate(bytes.length);
    CharsetDecoder decoder = StandardCharsets.UTF_8.newDecoder();
    while (decoder.decode(in, out, true).isError()) {
      out.put((char) (ESCAPE | Byte.toUnsignedInt(in.get())));
    }
    return out.flip().toString();
  }

  static byte[] encode(String text) {
    ByteArrayOutputStream out = new ByteArrayOutputStream(text.length());
    int start = 0;
    for (int i = 0; i < text.length(); i = text.offsetByCodePoints(i, 1)) {
      int point = text.codePointAt(i);
      if (point < Character.MIN_SURROGATE || point > Character.MAX_SURROGATE) {
        continue;
      }
      if (point < ESCAPE + 0x80 || point > ESCAPE + 0xFF) {
        throw SardException.input(
            "a string has half a surrogate pair at index %d. Cut text between code points.", i);
      }
      out.writeBytes(text.substring(start, i).getBytes(StandardCharsets.UTF_8));
      out.write(point - ESCAPE);
      start = i + 1;
    }
    out.writeBytes(text.substring(start).getBytes(StandardCharsets.UTF_8));
    return out.toByteArray();
  }
}
