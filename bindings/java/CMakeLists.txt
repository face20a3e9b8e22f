# FindJNI knows few of the places where a JDK can be, so it is given the one that has javac.
find_package(Java 17 REQUIRED COMPONENTS Development)
file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
cmake_path(SET JAVA_HOME NORMALIZE ${javac}/../..)
find_package(JNI REQUIRED COMPONENTS JVM)

file(GLOB sources CONFIGURE_DEPENDS jni/*.cc)
add_library(sard_jni MODULE ${sources})
target_link_libraries(sard_jni PRIVATE sard_objects JNI::JNI)
sard_export_only(sard_jni ${CMAKE_CURRENT_SOURCE_DIR}/jni/exports.map)

# Maven reads this beside pom.xml, so that the version is stated once.
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_SOURCE_DIR}/.mvn/maven.config
     CONTENT "-Drevision=${PROJECT_VERSION}\n")

# RE2 cannot be linked into a shared library, so the jar carries it too.
configure_file(${SARD_re2_LIBRARY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libsard_re2.so COPYONLY)
