<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>pennon</groupId>
  <artifactId>pennon-spark</artifactId>
  <version>0.2.0</version>
  <description>Reads and writes Lance tables from Apache Spark</description>
  <licenses>
    <license>
      <name>Apache-2.0</name>
    </license>
  </licenses>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <!-- Give -Dnative.dir=FOLDER to pack a library that is already built, and not run cargo. -->
    <native.dir>${project.basedir}/../target/release</native.dir>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_2.13</artifactId>
      <version>4.3.0</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <finalName>pennon-spark</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <proc>none</proc>
          <failOnWarning>true</failOnWarning>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <id>pack-native-library</id>
            <phase>prepare-package</phase>
            <goals>
              <goal>run</goal>
            </goals>
            <configuration>
              <target>
                <fileset id="library" dir="${native.dir}"
                  includes="libpennon_jni.so,libpennon_jni.dylib,pennon_jni.dll"/>
                <fail message="${native.dir} has no pennon_jni library">
                  <condition>
                    <resourcecount refid="library" count="0"/>
                  </condition>
                </fail>
                <copy todir="${project.build.outputDirectory}/pennon/spark/${os.arch}" overwrite="true">
                  <fileset refid="library"/>
                </copy>
              </target>
            </configuration>
          </execution>
          <execution>
            <id>give-jar-to-python-package</id>
            <phase>package</phase>
            <goals>
              <goal>run</goal>
            </goals>
            <configuration>
              <target>
                <copy file="${project.build.directory}/${project.build.finalName}.jar"
                  todir="${project.basedir}/../python/pennon"/>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <groupId>com.spotify.fmt</groupId>
        <artifactId>fmt-maven-plugin</artifactId>
        <version>2.25</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>cargo</id>
      <activation>
        <property>
          <name>!native.dir</name>
        </property>
      </activation>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-antrun-plugin</artifactId>
            <executions>
              <execution>
                <id>build-native-library</id>
                <phase>generate-resources</phase>
                <goals>
                  <goal>run</goal>
                </goals>
                <configuration>
                  <target>
                    <exec executable="cargo" dir="${project.basedir}/.." failonerror="true">
                      <arg line="build --release -p pennon-jni --target-dir target"/>
                    </exec>
                  </target>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
