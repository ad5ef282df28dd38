import static java.lang.reflect.Modifier.isAbstract;

import java.lang.invoke.MethodType;
import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.stream.Stream;

/**
 * Reads lines of a class alone, with a member and its descriptor, or with "implements" if it must have
 * all its methods. Prints those that do not hold.
 */
class Linkage {
  public static void main(String[] arguments) {
    for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
      String line = lines.nextLine();
      if (!links(line.split(" "))) {
        System.out.println(line);
      }
    }
  }

  static boolean links(String[] reference) {
    try {
      Class<?> owner = Class.forName(reference[0], false, ClassLoader.getSystemClassLoader());
      return switch (reference.length) {
        case 1 -> true;
        case 2 -> isAbstract(owner.getModifiers()) || Stream.of(owner.getMethods()).noneMatch(Linkage::isMissing);
        default -> members(owner).contains(reference[1] + " " + reference[2]);
      };
    } catch (ClassNotFoundException | LinkageError e) {
      return false;
    }
  }

  /** Only Scala's constructors call a trait's setters. */
  static boolean isMissing(Method method) {
    return isAbstract(method.getModifiers()) && !method.getName().contains("$_setter_$");
  }

  static List<String> members(Class<?> owner) {
    List<String> all = new ArrayList<>();
    Stream.of(owner.getDeclaredConstructors()).forEach(it -> all.add(describe("<init>", it)));
    Stream.of(owner.getMethods()).forEach(it -> all.add(describe(it.getName(), it)));
    Stream.of(Object.class.getMethods()).forEach(it -> all.add(describe(it.getName(), it)));
    for (Class<?> type = owner; type != null; type = type.getSuperclass()) {
      Stream.of(type.getDeclaredMethods()).forEach(it -> all.add(describe(it.getName(), it)));
      Stream.of(type.getDeclaredFields())
          .forEach(it -> all.add(it.getName() + " " + it.getType().descriptorString()));
    }
    return all;
  }

  static String describe(String name, Executable member) {
    Class<?> result = member instanceof Method method ? method.getReturnType() : void.class;
    return name + " " + MethodType.methodType(result, member.getParameterTypes()).descriptorString();
  }
}
