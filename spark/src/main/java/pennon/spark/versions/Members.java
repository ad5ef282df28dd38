package pennon.spark.versions;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import org.apache.spark.unsafe.Platform;

/**
 * Spark's classes by reflection, where no one signature links everywhere: {@code Seq} is another
 * type in Scala 2.12 than in 2.13, and case classes gain parameters. A Java list stands for a
 * {@code Seq}.
 */
public final class Members {
  private static final ClassValue<Map<String, List<Method>>> METHODS =
      new ClassValue<>() {
        @Override
        protected Map<String, List<Method>> computeValue(Class<?> type) {
          return Arrays.stream(type.getMethods()).collect(Collectors.groupingBy(Method::getName));
        }
      };

  private Members() {}

  public static boolean has(Object owner, String name) {
    return METHODS.get(owner.getClass()).containsKey(name);
  }

  public static <T> T get(Object owner, String name) {
    return call(owner, name);
  }

  /** A copy, which can be changed, of a member that is a {@code Seq}. */
  public static <T> List<T> items(Object owner, String name) {
    return Scala.list(Members.<scala.collection.Seq<T>>get(owner, name));
  }

  /** Parameters after those that are given get their defaults. A class stands for its companion. */
  public static <T> T call(Object owner, String name, Object... given) {
    if (owner instanceof Class<?> own) {
      return call(companion(own), name, given);
    }
    Class<?> type = owner.getClass();
    Object[] first = Arrays.stream(given).map(Members::toScala).toArray();
    Method method =
        METHODS.get(type).getOrDefault(name, List.of()).stream()
            .filter(it -> takes(it, first) && hasDefaults(type, it, first.length))
            .min(Comparator.comparing(Method::getParameterCount))
            .orElseThrow(
                () ->
                    new IllegalStateException("this Spark has no " + type.getName() + "." + name));
    Object[] all = Arrays.copyOf(first, method.getParameterCount());
    for (int i = first.length; i < all.length; i++) {
      all[i] = call(owner, defaultOf(name, i));
    }
    return invoke(method, owner, all);
  }

  /** An instance of a case class. */
  public static <T> T make(Class<T> type, Object... given) {
    return type.cast(call(type, "apply", given));
  }

  /** The names of those of a case class. */
  static List<String> parameters(Object node) {
    return Arrays.stream(copier(node).getParameters()).map(it -> it.getName()).toList();
  }

  private static Method copier(Object node) {
    return METHODS.get(node.getClass()).get("copy").get(0);
  }

  /** A copy of a case class with another value for one parameter. */
  public static <T> T with(T node, String parameter, Object value) {
    List<String> names = parameters(node);
    Object[] all = new Object[names.size()];
    Arrays.setAll(all, i -> get(node, defaultOf("copy", i)));
    all[names.indexOf(parameter)] = toScala(value);
    T made = invoke(copier(node), node, all);
    if (node instanceof TreeNode) {
      call(made, "copyTagsFrom", node);
    }
    return made;
  }

  private static Object companion(Class<?> type) {
    try {
      return Class.forName(type.getName() + "$", true, type.getClassLoader())
          .getField("MODULE$")
          .get(null);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }

  private static Object toScala(Object value) {
    return value instanceof List<?> items ? Scala.seq(items) : value;
  }

  private static String defaultOf(String method, int parameter) {
    return method + "$default$" + (parameter + 1);
  }

  private static boolean takes(Method method, Object[] first) {
    Class<?>[] types = method.getParameterTypes();
    return first.length <= types.length
        && IntStream.range(0, first.length)
            .allMatch(
                i -> types[i].isPrimitive() || first[i] == null || types[i].isInstance(first[i]));
  }

  private static boolean hasDefaults(Class<?> type, Method method, int from) {
    return IntStream.range(from, method.getParameterCount())
        .allMatch(i -> METHODS.get(type).containsKey(defaultOf(method.getName(), i)));
  }

  /** What the method throws is thrown as it is, since Scala declares no exceptions. */
  @SuppressWarnings("unchecked")
  public static <T> T invoke(Method method, Object owner, Object[] arguments) {
    try {
      return (T) method.invoke(owner, arguments);
    } catch (InvocationTargetException e) {
      Platform.throwException(e.getCause());
      throw new AssertionError(e);
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }
}
