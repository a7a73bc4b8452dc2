<web-app xmlns="https://jakarta.ee/xml/ns/jakartaee" version="6.0" metadata-complete="true">
  <absolute-ordering/>
  <servlet>
    <servlet-name>shop</servlet-name>
    <servlet-class>Shop</servlet-class>
  </servlet>
  <servlet-mapping>
    <servlet-name>shop</servlet-name>
    <url-pattern>/*</url-pattern>
  </servlet-mapping>
  <env-entry>
    <env-entry-name>probe</env-entry-name>
    <env-entry-type>java.lang.String</env-entry-type>
    <env-entry-value>secret</env-entry-value>
  </env-entry>
</web-app>
