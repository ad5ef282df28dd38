package pennon.spark.bridge;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JavaType;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.introspect.AnnotatedClass;
import com.fasterxml.jackson.databind.introspect.JacksonAnnotationIntrospector;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import pennon.spark.PennonException;

/**
 * The Rust library. Requests and replies are JSON, mirrored by {@code crates/jni}; rows cross as
 * the address of an {@code ArrowArray} of the Arrow C Data Interface.
 */
public final class Native {
  /** Names a variant by its record, as Spark 3.5's Jackson cannot be told to. */
  private static final class SimpleNames extends JacksonAnnotationIntrospector {
    private static final long serialVersionUID = 1L;

    @Override
    public String findTypeName(AnnotatedClass type) {
      return type.getRawType().getSimpleName();
    }
  }

  private static final ObjectMapper JSON =
      new ObjectMapper().setAnnotationIntrospector(new SimpleNames());
  private static boolean loaded;

  private Native() {}

  /** Carries out one request on a table or a namespace. */
  public static <R> R call(Request<R> request) {
    load();
    JavaType reply = JSON.constructType(request.getClass()).findTypeParameters(Request.class)[0];
    return decode(run(encode(request)), reply);
  }

  static String encode(Object value) {
    try {
      return JSON.writeValueAsString(value);
    } catch (JsonProcessingException e) {
      throw new UncheckedIOException(e);
    }
  }

  static <T> T decode(String json, Class<T> type) {
    return decode(json, JSON.constructType(type));
  }

  private static <T> T decode(String json, JavaType type) {
    try {
      return JSON.readValue(json, type);
    } catch (JsonProcessingException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Each class loader gets its own copy of the file: the JVM lets only one of them load each. */
  static synchronized void load() {
    if (loaded) {
      return;
    }
    String name = System.mapLibraryName("pennon_jni");
    String resource = System.getProperty("os.arch") + "/" + name;
    try (InputStream library = Native.class.getResourceAsStream("/pennon/spark/" + resource)) {
      if (library == null) {
        throw PennonException.unsupported(
            "this Pennon jar has no " + resource + "; build the jar on this platform");
      }
      Path folder = Files.createTempDirectory("pennon");
      Path file = folder.resolve(name);
      try {
        Files.copy(library, file);
        System.load(file.toAbsolutePath().toString());
        loaded = true;
      } finally {
        // Windows keeps a loaded library from being removed, which is no reason to fail.
        file.toFile().delete();
        folder.toFile().delete();
      }
    } catch (IOException | UnsatisfiedLinkError e) {
      throw PennonException.unsupported(
          "cannot load Pennon's library; java.io.tmpdir must allow writing and execution: " + e);
    }
  }

  private static native String run(String request);
}
