<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>firn</groupId>
  <artifactId>kafka-3</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <kafka>3.0.2</kafka>
  </properties>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-clients</artifactId><version>${kafka}</version></dependency>
  </dependencies>
</project>
